#include "clients/gateway/preview/cookies.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::gateway::preview {
namespace {

constexpr char kCookieName[] = "snapvm_preview";

// With the prefix, a browser lets no other host set it.
std::string AccessCookieName(bool secure) { return Cat(secure ? "__Host-" : "", kCookieName); }

// Anywhere, since browsers differ on commas, quotes and cookies with no name.
bool MentionsAccessCookie(absl::string_view text) {
  return absl::StrContains(absl::AsciiStrToLower(text), kCookieName);
}

std::vector<absl::string_view> CookieParts(std::string_view text) {
  std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(text), ';');
  for (absl::string_view& part : parts) part = absl::StripAsciiWhitespace(part);
  return parts;
}

}  // namespace

std::string MakeAccessCookie(bool secure, std::string_view secret,
                             std::optional<std::chrono::seconds> lifetime) {
  // Not Strict, which would keep it from the redirect of a link that is clicked on another site.
  return Cat(AccessCookieName(secure), "=", secret, "; Path=/; HttpOnly; SameSite=Lax",
             secure ? "; Secure" : "", lifetime ? Cat("; Max-Age=", lifetime->count()) : "");
}

std::string FindAccessCookie(bool secure, const Headers& request) {
  const std::string prefix = AccessCookieName(secure) + "=";
  std::string secret;
  for (const auto& [name, value] : request.fields()) {
    if (!absl::EqualsIgnoreCase(name, "Cookie")) continue;
    // The last, since one that a script has set for a longer path comes before ours.
    for (const absl::string_view cookie : CookieParts(value)) {
      if (absl::StartsWith(cookie, prefix)) secret = std::string(cookie.substr(prefix.size()));
    }
  }
  return secret;
}

std::string WithoutAccessCookie(std::string_view cookies) {
  std::vector<absl::string_view> parts = CookieParts(cookies);
  std::erase_if(parts,
                [](absl::string_view part) { return part.empty() || MentionsAccessCookie(part); });
  return absl::StrJoin(parts, "; ");
}

std::optional<std::string> ConfineCookie(std::string_view set_cookie) {
  if (MentionsAccessCookie(ToAbsl(set_cookie))) return std::nullopt;
  const std::vector<absl::string_view> parts = CookieParts(set_cookie);
  std::string confined(parts.front());
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].empty() || absl::StartsWithIgnoreCase(parts[i], "Domain")) continue;
    absl::StrAppend(&confined, "; ", parts[i]);
  }
  return confined;
}

}  // namespace snapvm::gateway::preview
