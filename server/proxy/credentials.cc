#include "server/proxy/credentials.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "policy/request_forms.h"

namespace snapvm::server::proxy {
namespace {

constexpr std::string_view kBasic = "Basic ";

constexpr std::string_view kCredentialWords[] = {
    "auth", "authentication", "authorization", "cookie", "credential", "credentials", "jwt",
    "key",  "pass",           "passwd",        "pwd",    "session",    "sig",         "signature"};
constexpr std::string_view kCredentialEndings[] = {"apikey", "password", "secret", "token"};

// "USER:PASSWORD", if `value` has that in Base64.
std::optional<std::string> BasicCredentials(std::string_view value) {
  std::string decoded;
  if (!absl::StartsWithIgnoreCase(ToAbsl(value), ToAbsl(kBasic)) ||
      !absl::Base64Unescape(ToAbsl(value.substr(kBasic.size())), &decoded)) {
    return std::nullopt;
  }
  return decoded;
}

// A placeholder could not be told from data in Base64. Decoding drops spaces and spare bits, in
// which data could hide, so a value that has any stays as it is.
std::string ShownValue(const std::string& value, const Redactor& redactor) {
  const std::optional<std::string> basic = BasicCredentials(value);
  if (!basic || absl::Base64Escape(*basic) != value.substr(kBasic.size())) {
    return redactor.Show(value);
  }
  // A secret's value may itself be what follows "Basic".
  const std::string whole = redactor.Show(value);
  if (whole != value && redactor.Show(*basic) == Printable(*basic, basic->size())) return whole;
  return Cat(value.substr(0, kBasic.size()), "base64(", redactor.Show(*basic), ")");
}

bool TakesSecret(const v1::Secret& info, std::string_view name) {
  const auto& listed = info.fields();
  return IsCredentialName(name) ||
         std::count(listed.begin(), listed.end(), absl::AsciiStrToLower(ToAbsl(name))) > 0;
}

// Returns whether it was wanted anywhere.
bool Insert(const Secret& secret, Head& head) {
  const std::string placeholder = PlaceholderOf(secret.info.name());
  int count = 0;
  for (Field& field : head.fields) {
    if (!TakesSecret(secret.info, field.name)) continue;
    if (std::optional<std::string> basic = BasicCredentials(field.value)) {
      if (absl::StrReplaceAll({{placeholder, secret.value}}, &*basic) > 0) {
        field.value = Cat(kBasic, absl::Base64Escape(*basic));
        ++count;
        continue;
      }
    }
    count += absl::StrReplaceAll({{placeholder, secret.value}}, &field.value);
  }
  const size_t mark = head.target.find('?');
  if (mark == std::string::npos) return count > 0;
  std::vector<std::string> parameters = absl::StrSplit(head.target.substr(mark + 1), '&');
  for (std::string& each : parameters) {
    const std::string name = policy::PercentDecoded(each.substr(0, each.find('=')));
    if (!TakesSecret(secret.info, name) || absl::StrContains(name, placeholder)) continue;
    count += absl::StrReplaceAll({{placeholder, policy::PercentEncoded(secret.value)}}, &each);
  }
  head.target = head.target.substr(0, mark + 1) + absl::StrJoin(parameters, "&");
  return count > 0;
}

// Agents send ids of sessions and of requests under names that are like a credential's.
bool MayAuthenticate(std::string_view name) {
  // A browser can set no other header of a WebSocket, so APIs take keys there.
  if (absl::EqualsIgnoreCase(ToAbsl(name), "sec-websocket-protocol")) return true;
  return !absl::EqualsIgnoreCase(ToAbsl(name), "sec-websocket-key") &&
         !absl::EndsWithIgnoreCase(ToAbsl(name), "idempotency-key") &&
         IsCredentialName(absl::StrReplaceAll(
             ToAbsl(name), {{"session", "-"}, {"Session", "-"}, {"SESSION", "-"}}));
}

// Bare, after a scheme such as "Bearer", or in Basic beside a name that is too short for a key.
bool IsJustPlaceholder(const std::string& value, const std::string& placeholder) {
  constexpr size_t kMaxWordBytes = 16;
  const auto is_word = [](std::string_view word) {
    return word.size() <= kMaxWordBytes &&
           std::ranges::all_of(word, [](char c) { return absl::ascii_isalpha(c) || c == '-'; });
  };
  const std::optional<std::string> basic = BasicCredentials(value);
  const char separator = basic ? ':' : ' ';
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(basic.value_or(value), absl::MaxSplits(separator, 1));
  return value == placeholder || (is_word(parts.first) && parts.second == placeholder) ||
         (basic && parts.first == placeholder && is_word(parts.second));
}

}  // namespace

bool IsCredentialName(std::string_view name) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && absl::ascii_islower(name[i - 1]) && absl::ascii_isupper(name[i])) spaced += ' ';
    spaced += absl::ascii_isalpha(name[i]) ? absl::ascii_tolower(name[i]) : ' ';
  }
  for (const absl::string_view word : absl::StrSplit(spaced, ' ', absl::SkipEmpty())) {
    const auto ends_it = [&](std::string_view end) { return ToStd(word).ends_with(end); };
    if (std::ranges::count(kCredentialWords, ToStd(word)) > 0 ||
        std::ranges::any_of(kCredentialEndings, ends_it)) {
      return true;
    }
  }
  return false;
}

v1::HttpRequest OnRecord(const Request& request, const Redactor& redactor) {
  v1::HttpRequest record;
  record.set_method(request.line.method);
  const policy::Target& target = request.line.target;
  record.set_url(redactor.Show(Cat(request.Origin(), target.path, target.query)));
  for (const Field& field : request.head.fields) {
    record.add_headers(Cat(redactor.Show(field.name), ": ", ShownValue(field.value, redactor)));
  }
  return record;
}

v1::HttpRequest Abridged(const v1::HttpRequest& whole) {
  v1::HttpRequest record;
  record.set_method(whole.method());
  record.set_url(Printable(whole.url(), kAbridgedUrlBytes));
  size_t bytes = 0;
  for (const std::string& header : whole.headers()) {
    record.add_headers(Printable(header, kAbridgedHeadersBytes - bytes));
    bytes += record.headers().rbegin()->size();
    if (bytes >= kAbridgedHeadersBytes) break;
  }
  return record;
}

std::string Summary(const v1::HttpRequest& request) {
  return Cat(request.method(), " ", request.url());
}

StatusOr<std::vector<std::string>> InsertSecrets(const std::vector<SecretOffer>& offers,
                                                 bool secure, Head& head) {
  std::vector<std::string> names;
  for (const auto& [secret, granted] : offers) {
    if (!Insert(*secret, head)) continue;
    const char* fault = !granted                    ? "is not granted to what runs in this session"
                        : !secure                   ? "is sent only by HTTPS"
                        : secret->info.unreadable() ? "cannot be read, and must be set again"
                                                    : nullptr;
    if (fault != nullptr) {
      return absl::PermissionDeniedError(Cat("the secret ", secret->info.name(), " ", fault));
    }
    names.push_back(secret->info.name());
  }
  return names;
}

Status CheckOnlyCredential(const std::vector<std::shared_ptr<const Secret>>& exclusive,
                           const Head& head) {
  if (exclusive.empty()) return OkStatus();
  std::vector<Field> fields = head.fields;
  if (const size_t mark = head.target.find('?'); mark != std::string::npos) {
    for (const absl::string_view each :
         absl::StrSplit(absl::string_view(head.target).substr(mark + 1), absl::ByAnyChar("&;"))) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(each, absl::MaxSplits('=', 1));
      fields.push_back({policy::PercentDecoded(parts.first), parts.second});
    }
  }
  const std::string rule = Cat("this host takes only the secret ", exclusive[0]->info.name());
  bool found = false;
  for (const Field& field : fields) {
    const auto listed = [&](const auto& secret) {
      return std::ranges::count(secret->info.fields(), absl::AsciiStrToLower(field.name)) > 0;
    };
    const auto stands_for = [&](const auto& secret) {
      return TakesSecret(secret->info, field.name) &&
             IsJustPlaceholder(field.value, PlaceholderOf(secret->info.name()));
    };
    if (field.value.empty() ||
        !(MayAuthenticate(field.name) || std::ranges::any_of(exclusive, listed))) {
      continue;
    }
    if (std::ranges::none_of(exclusive, stands_for)) {
      return absl::PermissionDeniedError(
          Cat(rule, ", and ", Quoted(field.name), " has another credential"));
    }
    found = true;
  }
  return found ? OkStatus() : absl::PermissionDeniedError(Cat(rule, ", which the request lacks"));
}

}  // namespace snapvm::server::proxy
