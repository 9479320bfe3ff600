// Takes the values of secrets out of what a guest sent, before that is shown or recorded. A guest
// has only placeholders, unless it was given a value some other way.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/proxy/secret.h"

namespace snapvm::server {

// A value as it is, and as a URL, JSON and Base64 spell it.
std::vector<std::string> SpellingsOf(const std::string& value);

// No spelling is longer.
inline constexpr size_t kMaxSpellingBytes = 3 * kMaxSecretBytes;

class Redactor {
 public:
  explicit Redactor(std::vector<std::shared_ptr<const Secret>> secrets = {})
      : secrets_(std::move(secrets)) {}

  // As Printable, with "<value of secret NAME>" for each spelling of one. Nothing else is hidden.
  // A spelling that begins before `max_bytes` is found even if it ends after.
  std::string Show(std::string_view text, size_t max_bytes = std::string_view::npos) const;

  // The same for a text that is kept whole, and made printable only where it is shown.
  std::string Mask(std::string_view text) const;

 private:
  // `plain` is given each stretch between them, and how much of it is wanted.
  std::string Replace(std::string_view text, size_t max_bytes,
                      std::string (*plain)(std::string_view, size_t)) const;

  std::vector<std::shared_ptr<const Secret>> secrets_;
};

}  // namespace snapvm::server
