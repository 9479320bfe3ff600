#include "clients/gateway/e2b/pages.h"

#include "absl/strings/str_format.h"
#include "base/text.h"

namespace snapvm::gateway {
namespace {

constexpr int64_t kDefaultPageSize = 100;
constexpr int64_t kMaxPageSize = 1000;
constexpr size_t kTimeDigits = 21;

}  // namespace

std::string PageKey(const google::protobuf::Timestamp& time, std::string_view id) {
  return absl::StrFormat("%012d%09d%s", time.seconds(), time.nanos(), Hex(id));
}

Status RespondWithPage(const Call& call, Listing listing, bool newest_first) {
  ASSIGN_OR_RETURN(const auto limit, call.IntegerParameter("limit", 1, kMaxPageSize));
  if (const std::string token = call.Parameter("nextToken").value_or(""); !token.empty()) {
    if (token.size() <= kTimeDigits || token.find_first_not_of("0123456789abcdef") < token.size()) {
      return absl::InvalidArgumentError(Cat("nextToken ", Quoted(token), " is from no list"));
    }
    if (newest_first) {
      listing.erase(listing.lower_bound(token), listing.end());
    } else {
      listing.erase(listing.begin(), listing.upper_bound(token));
    }
  }
  Json page = Json::array();
  std::string last;
  while (!listing.empty() && std::ssize(page) < limit.value_or(kDefaultPageSize)) {
    auto entry = listing.extract(newest_first ? std::prev(listing.end()) : listing.begin());
    last = std::move(entry.key());
    page.push_back(std::move(entry.mapped()));
  }
  return call.RespondJson(200, page, listing.empty() ? Headers() : Headers{{"X-Next-Token", last}});
}

}  // namespace snapvm::gateway
