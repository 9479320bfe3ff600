// The rules of a .dockerignore file, as far as they decide what need not be sent.
#pragma once

#include <re2/re2.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::sdk {

class IgnoreRules {
 public:
  // INVALID_ARGUMENT names the line of a malformed pattern.
  static StatusOr<IgnoreRules> Parse(std::string_view text);

  // Whether `path`, from the context's root, is ignored along with all that may be below it.
  bool Skips(const std::string& path, bool is_directory) const;

  // The patterns, one a line, with no comments, spaces, dots or leading slashes.
  const std::string& text() const { return text_; }

 private:
  struct Rule {
    std::string pattern;
    bool is_exception;
    std::unique_ptr<RE2> matcher;
  };

  std::vector<Rule> rules_;
  std::string text_;
};

}  // namespace snapvm::sdk
