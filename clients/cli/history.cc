#include "clients/cli/history.h"

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxLabelBytesInLog = 60;
constexpr size_t kMaxOverlapsInLog = 8;
constexpr Duration kFollowWait = std::chrono::seconds(30);
constexpr Duration kFollowPause = std::chrono::milliseconds(200);
// Deeper forks are drawn at this depth, so that a long chain does not print a square of spaces.
constexpr size_t kMaxTreeDepth = 32;

std::string StepDetail(const v1::Step& step) {
  std::vector<std::string> parts;
  if (!step.summary().empty()) parts.push_back(step.summary());
  if (!step.labels().empty()) {
    parts.push_back(Cat("[", FormatLabels(step.labels(), kMaxLabelBytesInLog), "]"));
  }
  if (const auto& others = step.overlapping_steps(); !others.empty()) {
    const int shown = std::min<int>(others.size(), kMaxOverlapsInLog);
    parts.push_back(Cat("(overlaps ", absl::StrJoin(others.begin(), others.begin() + shown, ", "),
                        shown < others.size() ? ", ...)" : ")"));
  }
  if (step.has_error()) parts.push_back("error: " + step.error().message());
  return absl::StrJoin(parts, "  ");
}

std::vector<Table::Cell> LogRow(const v1::Event& event) {
  const Table::Cell time(FormatTime(event.time()), Color::kDim);
  if (!event.has_step()) {
    const Color color = event.kind() == v1::Event::FAILED ? Color::kRed : Color::kDim;
    const std::string command = event.command_id().empty() ? "" : event.command_id() + ": ";
    return {time,
            "",
            {Words(v1::Event::Kind_Name(event.kind())), color},
            "",
            "",
            ShortId(event.snapshot()),
            command + event.detail()};
  }
  const v1::Step& step = event.step();
  return {time,
          {Cat(step.number()), Color::kBold},
          Words(v1::Step::Kind_Name(step.kind())),
          StepOutcome(step),
          step.has_end_time() ? FormatDuration(Between(step.start_time(), step.end_time())) : "",
          ShortId(step.snapshot()),
          StepDetail(step)};
}

Status PrintEvents(const Context& context, const std::vector<v1::Event>& events, bool first) {
  if (!context.json()) return Print(RenderLog(events, first, UseColor()));
  for (const v1::Event& event : events) RETURN_IF_ERROR(PrintJson(event));
  return OkStatus();
}

// A daemon that goes away between two calls is waited for, like one that does during a call.
StatusOr<std::vector<v1::Event>> AwaitEvents(const Context& context,
                                             const v1::ListEventsRequest& request) {
  ASSIGN_OR_RETURN(const Duration retry_time, RetryTime());
  for (const Deadline give_up = After(retry_time);; std::this_thread::sleep_for(kFollowPause)) {
    StatusOr<std::vector<v1::Event>> events = context.client().ListEvents(request);
    const bool away = ReasonOf(events.status()) == v1::DAEMON_UNAVAILABLE;
    if (!away || Clock::now() >= give_up) return events;
  }
}

Status Log(Context& context) {
  // By id, since the name is freed when the session is removed.
  ASSIGN_OR_RETURN(const v1::Session session, context.client().GetSession(context.operand(0)));
  v1::ListEventsRequest request;
  request.set_session(session.id());
  for (bool first = true;; first = false) {
    ASSIGN_OR_RETURN(const std::vector<v1::Event> events, AwaitEvents(context, request));
    RETURN_IF_ERROR(PrintEvents(context, events, first));
    if (!context.Has("follow")) return OkStatus();
    for (const v1::Event& event : events) {
      if (event.kind() == v1::Event::REMOVED) return OkStatus();
      request.set_after_sequence(event.sequence());
    }
    *request.mutable_wait() = ToProto(kFollowWait);
  }
}

// A session or a snapshot, at a step of the session above it.
struct Branch {
  uint64_t step = 0;
  const v1::Session* session = nullptr;
  const v1::Snapshot* snapshot = nullptr;
};

std::vector<Table::Cell> TreeRow(const std::string& lead, const Branch& branch) {
  if (branch.snapshot != nullptr) {
    const std::string names = absl::StrJoin(branch.snapshot->names(), ", ");
    const std::string id = ShortId(branch.snapshot->id());
    return {lead + (names.empty() ? id : names), {"snapshot", Color::kDim}, id};
  }
  const v1::Session& session = *branch.session;
  const std::string image = lead.empty() ? ", image " + session.image() : "";
  return {lead + session.name(), SessionState(session),
          Cat("at step ", session.last_step(), image)};
}

// Adds the removed sessions that the others, or the snapshots, descend from.
Status AddAncestors(const Client& client, const std::vector<v1::Snapshot>& snapshots,
                    std::vector<v1::Session>& sessions) {
  std::set<std::string> seen = {""};
  std::vector<std::string> wanted;
  for (const v1::Session& session : sessions) {
    seen.insert(session.id());
    wanted.push_back(session.origin().session_id());
  }
  for (const v1::Snapshot& snapshot : snapshots) wanted.push_back(snapshot.session_id());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!seen.insert(wanted[i]).second) continue;
    StatusOr<v1::Session> ancestor = client.GetSession(wanted[i]);
    if (absl::IsNotFound(ancestor.status())) continue;
    RETURN_IF_ERROR(ancestor.status());
    wanted.push_back(ancestor->origin().session_id());
    sessions.push_back(*std::move(ancestor));
  }
  return OkStatus();
}

template <typename Message>
StatusOr<std::string> ToJsonArray(const std::vector<Message>& messages) {
  std::vector<std::string> items;
  for (const Message& message : messages) {
    ASSIGN_OR_RETURN(items.emplace_back(), ToJson(message));
  }
  return Cat("[", absl::StrJoin(items, ","), "]");
}

Status Tree(Context& context) {
  ASSIGN_OR_RETURN(std::vector<v1::Session> sessions, context.client().ListSessions());
  v1::ListSnapshotsRequest request;
  request.set_kept_only(true);
  ASSIGN_OR_RETURN(const std::vector<v1::Snapshot> snapshots,
                   context.client().ListSnapshots(request));
  RETURN_IF_ERROR(AddAncestors(context.client(), snapshots, sessions));
  if (!context.json()) return Print(RenderTree(sessions, snapshots, UseColor()));
  ASSIGN_OR_RETURN(const std::string session_array, ToJsonArray(sessions));
  ASSIGN_OR_RETURN(const std::string snapshot_array, ToJsonArray(snapshots));
  return Print(Cat(R"({"sessions":)", session_array, R"(,"snapshots":)", snapshot_array, "}\n"));
}

}  // namespace

std::string RenderLog(const std::vector<v1::Event>& events, bool headings, bool color) {
  std::set<uint64_t> ended;
  for (const v1::Event& event : events) {
    if (event.kind() == v1::Event::STEP_ENDED) ended.insert(event.step().number());
  }
  Table table;
  if (headings) table = Table({"TIME", "STEP", "WHAT", "RESULT", "TOOK", "SNAPSHOT", "DETAIL"});
  for (const v1::Event& event : events) {
    if (event.kind() == v1::Event::STEP_STARTED && ended.contains(event.step().number())) continue;
    table.AddRow(LogRow(event));
  }
  return table.Render(color, {19, 4, 14, 8, 7, 12});
}

std::string RenderTree(const std::vector<v1::Session>& sessions,
                       const std::vector<v1::Snapshot>& snapshots, bool color) {
  std::map<std::string, std::vector<Branch>> below;  // By session id.
  for (const v1::Session& session : sessions) below[session.id()];
  std::vector<Branch> roots;
  const auto hang = [&](const std::string& parent, const Branch& branch) {
    (below.contains(parent) ? below[parent] : roots).push_back(branch);
  };
  for (const v1::Snapshot& snapshot : snapshots) {
    hang(snapshot.session_id(), {.step = snapshot.step(), .snapshot = &snapshot});
  }
  for (const v1::Session& session : sessions) {
    hang(session.origin().session_id(), {.step = session.origin().step(), .session = &session});
  }

  struct Line {
    Branch branch;
    size_t depth = 0;
    std::string lead;    // What comes before its own name,
    std::string indent;  // and before the branches below it.
  };
  std::vector<Line> pending;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) pending.push_back({*root});
  Table table;
  while (!pending.empty()) {
    const Line line = std::move(pending.back());
    pending.pop_back();
    table.AddRow(TreeRow(line.lead, line.branch));
    if (line.branch.session == nullptr) continue;
    std::vector<Branch>& branches = below[line.branch.session->id()];
    std::stable_sort(branches.begin(), branches.end(),
                     [](const Branch& a, const Branch& b) { return a.step < b.step; });
    for (auto branch = branches.rbegin(); branch != branches.rend(); ++branch) {
      const bool last = branch == branches.rbegin();
      const bool deep = line.depth >= kMaxTreeDepth;
      pending.push_back({*branch, line.depth + 1,
                         Cat(line.indent, last ? "└─ " : "├─ ",
                             deep ? line.branch.session->name() : "", "@", branch->step, " "),
                         Cat(line.indent, deep   ? ""
                                          : last ? "   "
                                                 : "│  ")});
    }
  }
  return table.Render(color);
}

void AddHistoryCommands(Commands& commands) {
  commands.push_back(
      {.name = "log",
       .operands = "SESSION",
       .summary = "lists a session's steps and events",
       .details = "A step's line stands where it ended. 'snapctl show SESSION@N' has all of a "
                  "step, with its labels in full.",
       .options = {{"follow", "", "waits for more, until the session is removed", 'f'}},
       .examples = {"snapctl log work", "snapctl log work -f --json"},
       .run = Log});
  commands.push_back({.name = "tree",
                      .summary = "draws which session was forked from which",
                      .details = "Forks and kept snapshots stand under their session, after the "
                                 "step (@N) that they come from. A removed session shows for as "
                                 "long as something stands under it.",
                      .examples = {"snapctl tree"},
                      .run = Tree});
}

}  // namespace snapvm::cli
