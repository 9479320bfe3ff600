// The rules of a .dockerignore file.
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

  // Paths are from the context's root.
  bool Ignores(const std::string& path) const;

  // Whether it is ignored, along with all that may be below it.
  bool Skips(const std::string& path, bool is_directory) const;

 private:
  struct Rule {
    std::string pattern;
    bool is_exception;
    std::unique_ptr<RE2> matcher;
  };

  std::vector<Rule> rules_;
};

}  // namespace snapvm::sdk
