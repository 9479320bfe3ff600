#include "clients/gateway/preview/browser.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::gateway::preview {

bool SupportsCookie(const Visit& visit) {
  return visit.at_own_origin &&
         (visit.secure() || HostName(visit.authority()).ends_with(".localhost"));
}

bool IsOwnRequest(const Visit& visit, const Headers& request) {
  if (request.Has("Sec-Fetch-Site")) {
    const std::string site = request.Get("Sec-Fetch-Site");
    // Any page can ask for a prefetch, which may then look like the user's own request.
    return site == "same-origin" || (site == "none" && !request.Has("Sec-Purpose"));
  }
  // A WebSocket, an old browser, or no browser.
  if (request.Has("Origin")) return request.Get("Origin") == visit.origin;
  return !request.Has("Referer") || request.Get("Referer").starts_with(visit.origin + "/");
}

bool IsSecret(std::string_view text) {
  constexpr size_t kMaxSecretBytes = 512;
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  return !text.empty() && text.size() <= kMaxSecretBytes && std::ranges::all_of(text, allowed);
}

std::optional<TakenParameter> TakeParameter(std::string_view target, std::string_view name) {
  const size_t mark = target.find('?');
  if (mark == std::string::npos) return std::nullopt;
  const std::string prefix = Cat(name, "=");
  std::optional<TakenParameter> taken;
  std::vector<absl::string_view> others;
  for (const absl::string_view pair : absl::StrSplit(ToAbsl(target.substr(mark + 1)), '&')) {
    if (!ToStd(pair).starts_with(prefix)) {
      others.push_back(pair);
    } else if (!taken) {
      taken = TakenParameter{.value = std::string(pair.substr(prefix.size())), .rest = ""};
    }
  }
  if (taken) {
    taken->rest =
        Cat(target.substr(0, mark), others.empty() ? "" : "?", absl::StrJoin(others, "&"));
  }
  return taken;
}

}  // namespace snapvm::gateway::preview
