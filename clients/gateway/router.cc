#include "clients/gateway/router.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::gateway {

void Router::Add(std::string method, std::string_view pattern, Handler handler) {
  Route route{std::move(method), absl::StrSplit(ToAbsl(pattern.substr(1)), '/'),
              std::move(handler)};
  const auto stars = [](const Route& each) {
    return std::ranges::count(each.segments, "*") + (each.method == "*" ? 1 : 0);
  };
  const auto place = std::ranges::upper_bound(routes_, stars(route), {}, stars);
  routes_.insert(place, std::move(route));
}

void Router::AddWithKey(std::string method, std::string_view pattern,
                        std::function<Status(Call&, const Caller&)> handler) {
  Add(std::move(method), pattern, [handler = std::move(handler)](Call& call) -> Status {
    ASSIGN_OR_RETURN(const Caller caller, call.Authenticate());
    return handler(call, caller);
  });
}

const Handler* Router::Find(Call& call) const {
  const std::vector<std::string>& path = call.target.segments;
  const auto matches = [](const std::string& pattern, const std::string& text) {
    return pattern == "*" ? !text.empty() : pattern == text;
  };
  for (const Route& route : routes_) {
    if (!std::ranges::equal(route.segments, path, matches)) continue;
    if (!matches(route.method, call.http().request().method)) continue;
    for (size_t i = 0; i < path.size(); ++i) {
      if (route.segments[i] == "*") call.captures.push_back(path[i]);
    }
    return &route.handler;
  }
  return nullptr;
}

}  // namespace snapvm::gateway
