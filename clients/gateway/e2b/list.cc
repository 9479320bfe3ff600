// Lists of sandboxes.
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "clients/gateway/e2b/describe.h"
#include "clients/gateway/e2b/pages.h"
#include "clients/gateway/e2b/sandboxes.h"
#include "clients/gateway/e2b/templates/names.h"

namespace snapvm::gateway {
namespace {

struct SandboxFilter {
  bool running = true;
  bool paused = true;
  absl::Time started_after = absl::InfinitePast();
  v1::ListSessionsRequest request;
};

// The SDKs encode each key and value, then the pairs as a query, and then that as a parameter.
Status ReadMetadataFilter(const Call& call, SandboxFilter& filter) {
  ASSIGN_OR_RETURN(const Pairs pairs, ParseQuery(call.Parameter("metadata").value_or("")));
  for (const auto& [encoded_key, encoded_value] : pairs) {
    ASSIGN_OR_RETURN(const std::string key, PercentDecode(encoded_key));
    ASSIGN_OR_RETURN((*filter.request.mutable_selector())[key], PercentDecode(encoded_value));
  }
  return OkStatus();
}

// JavaScript sends "state=a,b", and Python "state=a&state=b".
Status ReadStateFilter(const Call& call, SandboxFilter& filter) {
  bool running = false;
  bool paused = false;
  for (const auto& [name, value] : call.target.query) {
    if (name != "state") continue;
    for (const absl::string_view state : absl::StrSplit(value, ',', absl::SkipEmpty())) {
      if (state != "running" && state != "paused") {
        return absl::InvalidArgumentError(
            Cat("a state is running or paused, not ", Quoted(ToStd(state))));
      }
      (state == "running" ? running : paused) = true;
    }
  }
  filter.running = running || !paused;
  filter.paused = paused || !running;
  return OkStatus();
}

// Only what the caller made through E2B's API. Programs kill all that they list, and an admin sees
// everyone's sessions.
StatusOr<Listing> SelectSandboxes(const Caller& caller, const SandboxFilter& filter) {
  ASSIGN_OR_RETURN(const auto sessions, caller.daemon.ListSessions(filter.request));
  Listing listing;
  for (const v1::Session& session : sessions) {
    const google::protobuf::Timestamp& start = session.create_time();
    if (IsLive(session) && session.owner() == caller.token.name() &&
        session.labels().contains(kTemplateLabel) && !session.labels().contains(kBuildLabel) &&
        (IsPausedSandbox(session) ? filter.paused : filter.running) &&
        absl::FromUnixSeconds(start.seconds()) + absl::Nanoseconds(start.nanos()) >=
            filter.started_after) {
      listing.emplace(PageKey(start, session.id()), ListedSandbox(session));
    }
  }
  return listing;
}

}  // namespace

Status ListSandboxes(Call& call, const Caller& caller) {
  SandboxFilter filter;
  RETURN_IF_ERROR(ReadMetadataFilter(call, filter));
  RETURN_IF_ERROR(ReadStateFilter(call, filter));
  // Not Protobuf's parser, which aborts if an offset takes the time out of the years 1 to 9999.
  if (const auto time = call.Parameter("startedAfter");
      time && !absl::ParseTime(absl::RFC3339_full, *time, &filter.started_after, nullptr)) {
    return absl::InvalidArgumentError(
        Cat("startedAfter must be like 2030-01-31T12:00:00Z, not ", Quoted(*time)));
  }
  if (const auto name = call.Parameter("template")) {
    // A template may be gone while its sandboxes run.
    const StatusOr<v1::Image> image = FindTemplate(caller.daemon, *name);
    (*filter.request.mutable_selector())[kTemplateLabel] =
        image.ok() ? TemplateName(*image) : *name;
  }
  const std::string order = call.Parameter("order").value_or("desc");
  if (order != "asc" && order != "desc") {
    return absl::InvalidArgumentError(Cat("order is asc or desc, not ", Quoted(order)));
  }
  ASSIGN_OR_RETURN(Listing listing, SelectSandboxes(caller, filter));
  return RespondWithPage(call, std::move(listing), /*newest_first=*/order == "desc");
}

Status ListRunningSandboxes(Call& call, const Caller& caller) {
  SandboxFilter filter{.paused = false};
  RETURN_IF_ERROR(ReadMetadataFilter(call, filter));
  ASSIGN_OR_RETURN(Listing listing, SelectSandboxes(caller, filter));
  Json all = Json::array();
  for (auto entry = listing.rbegin(); entry != listing.rend(); ++entry) {
    all.push_back(std::move(entry->second));
  }
  return call.RespondJson(200, all);
}

}  // namespace snapvm::gateway
