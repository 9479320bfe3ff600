#include "clients/cli/log.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/context.h"
#include "clients/cli/history.h"
#include "clients/cli/output.h"
#include "clients/cli/path_history.h"
#include "proto/times.h"
#include "snapvm/history.h"

namespace snapvm::cli {
namespace {

using v1::Event;

constexpr Duration kFollowWait = std::chrono::seconds(30);
// Lines are held back, so that a step's start can be left out once its end has come.
constexpr size_t kMaxHeldBytes = 32 * kMiB;

constexpr char kKindHelp[] = "step, network, request, refused, approval, policy, snapshot or state";

// What --kind selects.
struct Kinds {
  std::set<int> events;
  std::set<int> steps;  // Also the events of steps of these kinds.

  bool Has(const Event& event) const {
    return (events.empty() && steps.empty()) || events.contains(event.kind()) ||
           (event.has_step() && steps.contains(event.step().kind()));
  }
};

Status AddKind(const std::string& word, Kinds& kinds) {
  const std::map<std::string, std::set<int>> groups = {
      {"STEP", {Event::STEP_STARTED, Event::STEP_ENDED}},
      {"NETWORK",
       {Event::CONNECTION_OPENED, Event::CONNECTION_CLOSED, Event::NETWORK_REFUSED,
        Event::REQUEST_SENT, Event::REQUEST_ENDED}},
      {"REQUEST", {Event::REQUEST_SENT, Event::REQUEST_ENDED}},
      {"CONNECTION", {Event::CONNECTION_OPENED, Event::CONNECTION_CLOSED, Event::NETWORK_REFUSED}},
      {"REFUSED", {Event::NETWORK_REFUSED, Event::CALL_REFUSED}},
      {"APPROVAL", {Event::APPROVAL_REQUESTED, Event::APPROVAL_ENDED}},
      {"POLICY", {Event::POLICY_SET}},
      {"SNAPSHOT", {Event::SNAPSHOT_TAKEN, Event::SNAPSHOT_REMOVED, Event::SNAPSHOTS_EXPIRED}},
      {"STATE",
       {Event::PAUSED, Event::RESUMED, Event::FAILED, Event::REMOVED, Event::RELEASED,
        Event::CLAIMED, Event::TURN_HELD, Event::TURN_RELEASED}}};
  const std::string name =
      absl::StrReplaceAll(absl::AsciiStrToUpper(Keyword(word)), {{"-", "_"}, {" ", "_"}});
  Event::Kind event{};
  v1::Step::Kind step{};
  if (const auto group = groups.find(std::string(absl::StripSuffix(name, "S")));
      group != groups.end()) {
    kinds.events.insert(group->second.begin(), group->second.end());
  } else if (Event::Kind_Parse(name, &event) && event != Event::KIND_UNSPECIFIED) {
    kinds.events.insert(event);
  } else if (v1::Step::Kind_Parse(name, &step) && step != v1::Step::KIND_UNSPECIFIED) {
    kinds.steps.insert(step);
  } else {
    return UsageError(Cat("--kind: ", Quoted(word), " is not a kind; write ", kKindHelp,
                          ", or one kind of step or event, such as exec or step-ended"));
  }
  return OkStatus();
}

StatusOr<Kinds> ReadKinds(const Context& context) {
  Kinds kinds;
  for (const std::string& list : context.Values("kind")) {
    for (const absl::string_view word : absl::StrSplit(list, ',')) {
      RETURN_IF_ERROR(AddKind(std::string(word), kinds));
    }
  }
  return kinds;
}

StatusOr<v1::ListEventsRequest> ReadFilters(const Context& context, const Kinds& kinds) {
  v1::ListEventsRequest request;
  const std::time_t now = std::time(nullptr);
  if (context.Has("since")) {
    ASSIGN_OR_RETURN(*request.mutable_start_time(),
                     ParseTimestamp("--since", context.Value("since"), now));
  }
  if (context.Has("until")) {
    ASSIGN_OR_RETURN(*request.mutable_end_time(),
                     ParseTimestamp("--until", context.Value("until"), now));
    if (request.end_time().seconds() < request.start_time().seconds()) {
      return UsageError("log: --until is before --since; swap them");
    }
  }
  for (const int kind : kinds.events) request.add_kinds(static_cast<Event::Kind>(kind));
  if (!kinds.steps.empty()) {
    request.add_kinds(Event::STEP_STARTED);
    request.add_kinds(Event::STEP_ENDED);
  }
  request.set_text(context.Value("grep"));
  return request;
}

// Prints events as they come, in pages.
class Printer {
 public:
  Printer(const Context& context, Kinds kinds) : context_(context), kinds_(std::move(kinds)) {}

  // Prints all that there is after the request's `after_sequence`, and moves that on.
  Status PrintRest(v1::ListEventsRequest& request) {
    const HistoryClient history(context_.client());
    for (bool more = true; more;) {
      ASSIGN_OR_RETURN(v1::ListEventsResponse page, history.ListEventPage(request));
      for (Event& event : *page.mutable_events()) RETURN_IF_ERROR(Add(std::move(event)));
      more = !page.next_page_token().empty();
      request.set_after_sequence(page.last_sequence());
    }
    return Flush();
  }

  bool saw_removal() const { return saw_removal_; }

 private:
  Status Add(Event event) {
    saw_removal_ |= event.kind() == Event::REMOVED;
    if (!kinds_.Has(event)) return OkStatus();
    if (context_.json()) return PrintJson(event);
    held_bytes_ += event.SpaceUsedLong();
    held_.push_back(std::move(event));
    return held_bytes_ > kMaxHeldBytes ? Flush() : OkStatus();
  }

  Status Flush() {
    if (context_.json()) return OkStatus();
    held_bytes_ = 0;
    return Print(RenderLog(std::exchange(held_, {}), std::exchange(first_, false), UseColor()));
  }

  const Context& context_;
  const Kinds kinds_;
  std::vector<Event> held_;
  size_t held_bytes_ = 0;
  bool first_ = true;
  bool saw_removal_ = false;
};

bool HasEnded(const v1::Session& session) {
  return session.state() == v1::Session::REMOVED || session.state() == v1::Session::IMPORTED;
}

Status FollowLog(const Context& context, Printer& printer, v1::ListEventsRequest& request) {
  for (bool over = false; !over && !printer.saw_removal();) {
    Duration wait = kFollowWait;
    if (request.has_end_time()) {
      const int64_t left = request.end_time().seconds() + 1 - std::time(nullptr);
      wait = std::chrono::seconds(std::clamp<int64_t>(left, 0, wait / std::chrono::seconds(1)));
    }
    // A filter may hide the removal. This is asked before the events, so that none is missed. A
    // daemon that is away is waited for below.
    const StatusOr<v1::Session> session = context.client().GetSession(request.session());
    over = wait == Duration::zero() || (session.ok() && HasEnded(*session));
    *request.mutable_wait() = ToProto(over ? Duration::zero() : wait);
    RETURN_IF_ERROR(printer.PrintRest(request));
  }
  return OkStatus();
}

Status Log(Context& context) {
  if (context.Has("path") || context.Has("work")) {
    for (const char* other : {"follow", "since", "until", "kind", "grep"}) {
      if (context.Has(other))
        return UsageError(
            Cat("log: --", context.Has("path") ? "path" : "work", " does not go with --", other));
    }
    return PrintPathHistory(context, context.operand(0), context.Value("path"));
  }
  ASSIGN_OR_RETURN(Kinds kinds, ReadKinds(context));
  ASSIGN_OR_RETURN(v1::ListEventsRequest request, ReadFilters(context, kinds));
  // By id, since the name can come to mean another session.
  ASSIGN_OR_RETURN(const v1::Session session, context.client().GetSession(context.operand(0)));
  request.set_session(session.id());
  Printer printer(context, std::move(kinds));
  RETURN_IF_ERROR(printer.PrintRest(request));
  if (!context.Has("follow") || HasEnded(session)) return OkStatus();
  return FollowLog(context, printer, request);
}

}  // namespace

StatusOr<google::protobuf::Timestamp> ParseTimestamp(const std::string& what,
                                                     const std::string& text, std::time_t now) {
  google::protobuf::Timestamp moment;
  const std::string word = Keyword(text);
  std::string upper = absl::AsciiStrToUpper(word);
  constexpr size_t kDateBytes = 10;
  if (upper.size() > kDateBytes && upper[kDateBytes] == ' ') upper[kDateBytes] = 'T';
  // Not Protobuf's parser, which aborts if an offset takes the time out of the years 1 to 9999.
  using google::protobuf::util::TimeUtil;
  if (absl::Time time; absl::ParseTime(absl::RFC3339_full, upper, &time, nullptr) &&
                       absl::ToUnixSeconds(time) >= TimeUtil::kTimestampMinSeconds &&
                       absl::ToUnixSeconds(time) <= TimeUtil::kTimestampMaxSeconds) {
    moment.set_seconds(absl::ToUnixSeconds(time));
    moment.set_nanos(absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(moment.seconds())));
    return moment;
  }

  for (const char* format :
       {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d", "%H:%M:%S", "%H:%M"}) {
    tm parts{};
    localtime_r(&now, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    parts.tm_isdst = -1;
    const char* end = strptime(upper.c_str(), format, &parts);
    if (end == nullptr || *end != '\0') continue;
    const int day = parts.tm_mday;
    moment.set_seconds(mktime(&parts));
    // Otherwise February 30 would pass for a day in March, and 26-03-01 for the year 26.
    if (parts.tm_mday == day && moment.seconds() >= 0) return moment;
  }
  // A bare number could as well be a year, a step or seconds since 1970.
  const std::string span(absl::StripSuffix(word, " ago"));
  const StatusOr<Duration> ago = ParseDuration(span);
  if (ago.ok() && absl::ascii_isalpha(span.back())) {
    moment.set_seconds(now - std::chrono::ceil<std::chrono::seconds>(*ago).count());
    return moment;
  }
  return UsageError(Cat(what, ": ", Quoted(text), " is not a time; write it like 10m (ago), ",
                        "14:05, '2026-03-01 14:05:09' or 2026-03-01T14:05:09Z"));
}

Command LogCommand() {
  return {
      .name = "log",
      .operands = "SESSION",
      .summary = "lists a session's steps and events",
      .details =
          "The line of a step or a connection stands where it ended. 'snapctl show "
          "SESSION@N' has all of a step. With --json, each event is one line. Works on "
          "removed and imported sessions too.\n\n"
          "A TIME is how long ago, such as 10m, or a local date or time, such as "
          "'2026-03-01 14:05', or RFC 3339.",
      .options = {{"follow", "", "waits for more, until the session is removed", 'f'},
                  {"since", "TIME", "only events at or after this time"},
                  {"until", "TIME", "only events before this time"},
                  {"kind", "KIND,...", Cat("only ", kKindHelp, ", or one kind such as exec"), 'k',
                   /*repeatable=*/true},
                  {"grep", "TEXT", "only events that mention this text, in any letter case"},
                  {"path", "PATH", "lists the steps that changed this file or directory"},
                  {"work", "", "the same for the work tree, without .git and ignored files"}},
      .examples = {"snapctl log work --since 1h --kind refused,approval",
                   "snapctl log work --grep pypi.org", "snapctl log work --path /etc/passwd",
                   "snapctl log work -f --json"},
      .run = Log};
}

}  // namespace snapvm::cli
