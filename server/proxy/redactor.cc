#include "server/proxy/redactor.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "policy/target.h"

namespace snapvm::server {
namespace {

// The digits of Base64 that `value` alone decides, when so many bytes come before it in its group.
std::string Base64Core(const std::string& value, size_t offset) {
  const std::string digits = absl::Base64Escape(std::string(offset, '\0') + value);
  const size_t first = (offset * 8 + 5) / 6;
  return digits.substr(first, (offset + value.size()) * 8 / 6 - first);
}

}  // namespace

std::vector<std::string> SpellingsOf(const std::string& value) {
  if (value.empty()) return {};
  std::set<std::string> forms = {value, policy::PercentEncoded(value)};
  std::vector<std::string> spelt = {absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}})};
  for (size_t offset = 0; offset < 3; ++offset) spelt.push_back(Base64Core(value, offset));
  for (const std::string& form : spelt) {
    forms.insert({form, absl::StrReplaceAll(form, {{"/", "\\/"}})});
  }
  return {forms.begin(), forms.end()};
}

std::string Redactor::Show(std::string_view text, size_t max_bytes) const {
  return Replace(text, max_bytes,
                 [](std::string_view part, size_t limit) { return Printable(part, limit); });
}

std::string Redactor::Mask(std::string_view text) const {
  return Replace(text, text.size(),
                 [](std::string_view part, size_t) { return std::string(part); });
}

std::string Redactor::Replace(std::string_view text, size_t max_bytes,
                              std::string (*plain)(std::string_view, size_t)) const {
  struct Match {
    size_t start;
    size_t end;
    const Secret* secret;
  };
  const size_t limit = std::min(text.size(), max_bytes);
  std::vector<Match> matches;
  for (const auto& secret : secrets_) {
    for (const std::string& form : secret->spellings) {
      const size_t end = std::min(text.size(), limit + form.size() - 1);
      for (size_t at = 0; at < end;) {
        const void* found = memmem(text.data() + at, end - at, form.data(), form.size());
        if (found == nullptr) break;
        const size_t start = static_cast<const char*>(found) - text.data();
        at = start + form.size();
        matches.push_back({start, at, secret.get()});
      }
    }
  }
  std::ranges::stable_sort(matches, {}, &Match::start);

  std::string shown;
  size_t done = 0;
  for (const Match& match : matches) {
    if (match.start >= done) {
      shown += Cat(plain(text.substr(done, match.start - done), limit), "<value of secret ",
                   match.secret->info.name(), ">");
    }
    done = std::max(done, match.end);
  }
  return shown + plain(text.substr(done), limit - std::min(limit, done));
}

}  // namespace snapvm::server
