// What there is: ls, show and stats.
#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

// Adds nothing for an empty value.
void AddField(Table& table, std::string_view name, Table::Cell value) {
  if (!value.text.empty()) table.AddRow({{name, Color::kBold}, std::move(value)});
}

void AddLabels(Table& table, const google::protobuf::Map<std::string, std::string>& labels) {
  for (const auto& [key, value] :
       std::map<std::string, std::string>(labels.begin(), labels.end())) {
    AddField(table, "label", Cat(key, "=", value));
  }
}

std::string TimeOrNever(const google::protobuf::Duration& time) {
  return FromProto(time).count() == 0 ? "never" : FormatDuration(FromProto(time));
}

void AddMachine(Table& table, const v1::Machine& machine, const v1::Platform& platform) {
  AddField(table, "machine", FormatMachine(machine));
  AddField(table, "runs under",
           Cat(FormatAccelerator(platform), " (", platform.vmm(), " ", platform.vmm_version(),
               ", CPU ", platform.cpu_model(), ")"));
}

void AddCost(Table& table, const v1::SnapshotCost& cost) {
  AddField(table, "changed",
           Cat(cost.changed_memory_pages(), " pages of memory, ", cost.changed_disk_pages(),
               " of disk"));
  AddField(table, "cost",
           Cat(FormatSize(cost.added_bytes()), " stored; VM stopped ",
               FormatDuration(FromProto(cost.pause_time())), ", processes held ",
               FormatDuration(FromProto(cost.freeze_time())), ", disk sync ",
               FormatDuration(FromProto(cost.sync_time()))));
}

// The snapshot that a session or a step names. Nothing if there is none, it has gone, or the
// caller is an approver, who sees sessions and no snapshots.
StatusOr<std::optional<v1::Snapshot>> FindSnapshot(const Context& context, const std::string& id) {
  if (id.empty()) return std::nullopt;
  StatusOr<v1::Snapshot> snapshot = context.client().GetSnapshot(id);
  if (absl::IsNotFound(snapshot.status()) || ReasonOf(snapshot.status()) == v1::NOT_PERMITTED) {
    return std::nullopt;
  }
  RETURN_IF_ERROR(snapshot.status());
  return *std::move(snapshot);
}

Table::Cell NotSyncedCell() { return {"not synced: it may lack the latest writes", Color::kRed}; }

Status ShowSession(const Context& context, const v1::Session& session) {
  if (context.json()) return PrintJson(session);
  Table table;
  AddField(table, "session", session.name());
  AddField(table, "id", session.id());
  AddField(table, "state", SessionState(session));
  AddField(table, "failure", session.failure());
  if (session.turns_held()) {
    AddField(table, "agent",
             {"held; to let it ask its model: snapctl resume " + session.name(), Color::kYellow});
  }
  AddField(table, "start failed", {session.start_failure(), Color::kRed});
  AddField(table, "throw-away", session.throw_away() ? "yes" : "");
  AddField(table, "owner", session.owner());
  AddField(table, "image", session.image());
  if (const v1::Origin& origin = session.origin(); !origin.session_id().empty()) {
    AddField(table, "forked from", Cat(origin.session_name(), "@", origin.step()));
  }
  AddField(table, "created", FormatTime(session.create_time()));
  if (session.has_remove_time()) AddField(table, "removed", FormatTime(session.remove_time()));
  if (session.has_expire_time()) {
    AddField(table, "expires",
             Cat(FormatTime(session.expire_time()), " (ttl ", TimeOrNever(session.settings().ttl()),
                 ")"));
  }
  if (session.settings().pause_at_ttl()) {
    AddField(table, "at ttl",
             Cat("pause (ttl ", TimeOrNever(session.settings().ttl()), " from each start)"));
  }
  AddField(table, "auto-resume", session.settings().auto_resume() ? "on" : "");
  AddField(table, "lease", session.leased() ? "it is removed if its client dies" : "");
  AddMachine(table, session.machine(), session.platform());
  AddField(table, "after a cold boot", {FormatMachine(session.pending_machine()), Color::kYellow});
  AddField(table, "jail", absl::StrJoin(session.jail().in_force(), ", "));
  AddField(table, "waived", {absl::StrJoin(session.jail().waived(), ", "), Color::kYellow});
  const v1::SessionSettings& settings = session.settings();
  AddField(table, "idle", TimeOrNever(settings.idle_timeout()));
  AddField(table, "snapshots",
           settings.snapshot_mode() == v1::SNAPSHOT_MODE_ON_REQUEST
               ? "on-request"
               : "every-step; interval " + TimeOrNever(settings.snapshot_interval()));
  AddField(table, "work tree", settings.work_tree());
  AddField(table, "pushes to", settings.push_to());
  for (const std::string& variable : settings.environment()) AddField(table, "variable", variable);
  AddLabels(table, session.labels());
  AddField(table, "last step", Cat(session.last_step()));
  AddField(table, "record head", session.record_head());
  AddField(table, "snapshot", session.head_snapshot());
  ASSIGN_OR_RETURN(const auto head, FindSnapshot(context, session.head_snapshot()));
  if (head && !head->disk_synced()) AddField(table, "disk", NotSyncedCell());
  if (const std::string& failure = session.last_snapshot_failure(); !failure.empty()) {
    AddField(table, "not captured",
             {"all that it did after that snapshot: " + failure, Color::kRed});
  }
  if (head) AddCost(table, head->cost());
  return Print(table.Render());
}

StatusOr<std::string> WhyGone(const Context& context, const std::string& session,
                              const std::string& snapshot_id) {
  v1::ListEventsRequest request;
  request.set_session(session);
  request.add_kinds(v1::Event::SNAPSHOTS_EXPIRED);
  request.set_text(snapshot_id);
  ASSIGN_OR_RETURN(const std::vector<v1::Event> expiries, context.client().ListEvents(request));
  return expiries.empty() ? "removed" : Cat("expired ", FormatTime(expiries[0].time()));
}

// Nothing if the caller may not read the command, or it has not ended.
void AddUsage(Table& table, const Context& context, const std::string& session,
              const v1::Step& step) {
  if (step.kind() != v1::Step::EXEC || step.command_id().empty()) return;
  v1::AttachRequest request;
  request.set_session(session);
  request.set_command_id(step.command_id());
  request.set_no_wait(true);
  const StatusOr<CommandHandle> command = context.client().Attach(request);
  if (!command.ok()) return;
  const v1::Exit& exit = command->started().command().exit();
  if (exit.has_cpu_time()) AddField(table, "CPU time", FormatDuration(FromProto(exit.cpu_time())));
  if (exit.peak_memory_bytes() > 0)
    AddField(table, "peak memory", FormatSize(exit.peak_memory_bytes()));
}

Status ShowStep(const Context& context, const std::string& session, const v1::Step& step) {
  if (context.json()) return PrintJson(step);
  Table table;
  AddField(table, "step", Cat(session, "@", step.number()));
  AddField(table, "kind", Words(v1::Step::Kind_Name(step.kind())));
  AddField(table, step.kind() == v1::Step::MARK ? "the guest's word" : "summary", step.summary());
  AddField(table, "answer", step.turn().answer());
  if (step.turn().has_command_step()) {
    AddField(table, "part of", Cat("step ", step.turn().command_step()));
  }
  AddField(table, "result", StepOutcome(step));
  AddField(table, "error", step.error().message());
  AddField(table, "command", step.command_id());
  AddField(table, "tool", step.tool());
  AddField(table, "caller", step.caller());
  AddField(table, "began", FormatTime(step.start_time()));
  if (step.has_end_time()) {
    AddField(table, "took", FormatDuration(Between(step.start_time(), step.end_time())));
  }
  AddUsage(table, context, session, step);
  AddField(table, "overlaps", absl::StrJoin(step.overlapping_steps(), ", "));
  if (step.has_network()) {
    AddField(table, "connections",
             Cat(step.network().connections(), " open, ", step.network().refused(), " refused"));
    if (step.network().requests() > 0) AddField(table, "requests", Cat(step.network().requests()));
  }
  for (const v1::Connection& refusal : step.network().refusals()) {
    AddField(table, "refused", {FormatConnection(refusal), Color::kRed});
  }
  AddLabels(table, step.labels());
  AddField(table, "request id", step.request_id());
  AddField(table, "record head", step.record_head());
  AddField(table, "before", step.snapshot_before());
  ASSIGN_OR_RETURN(const auto snapshot, FindSnapshot(context, step.snapshot()));
  std::string fate;
  if (!snapshot && !step.snapshot().empty()) {
    ASSIGN_OR_RETURN(const std::string why, WhyGone(context, session, step.snapshot()));
    fate = Cat(" (", why, ")");
  }
  AddField(table, "snapshot", step.snapshot().empty() ? "none" : step.snapshot() + fate);
  if (step.disk_unsynced()) AddField(table, "disk", NotSyncedCell());
  if (snapshot) AddMachine(table, snapshot->machine(), snapshot->platform());
  if (step.cost().snapshots() > 1)
    AddField(table, "snapshots", Cat(step.cost().snapshots(), ", whose sums follow"));
  if (step.has_cost() || snapshot)
    AddCost(table, step.has_cost() ? step.cost().total() : snapshot->cost());
  return Print(table.Render());
}

Status ShowSnapshot(const Context& context, const v1::Snapshot& snapshot) {
  Table table;
  AddField(table, "snapshot", snapshot.id());
  AddField(table, "names", absl::StrJoin(snapshot.names(), ", "));
  AddField(table, "of", SnapshotSource(snapshot));
  AddField(table, "cause", Words(v1::Snapshot::Cause_Name(snapshot.cause())));
  AddField(table, "kept", snapshot.kept() ? "yes" : "no");
  AddField(table, "taken", FormatTime(snapshot.create_time()));
  AddField(table, "parent", snapshot.parent());
  AddField(table, "image", snapshot.image());
  AddMachine(table, snapshot.machine(), snapshot.platform());
  AddField(table, "disk synced", snapshot.disk_synced() ? "yes" : "no");
  AddCost(table, snapshot.cost());
  return context.PrintResult(snapshot, table.Render());
}

Status Show(Context& context) {
  const std::string ref = context.operand(0);
  if (const size_t at = ref.find('@'); at != std::string::npos && !ref.ends_with('^')) {
    ASSIGN_OR_RETURN(const uint64_t number,
                     ParseNumber("the step in " + Quoted(ref), ref.substr(at + 1), 0, UINT64_MAX));
    ASSIGN_OR_RETURN(const v1::Step step, context.client().GetStep(ref.substr(0, at), number));
    return ShowStep(context, ref.substr(0, at), step);
  }
  if (ref.ends_with('^')) {
    ASSIGN_OR_RETURN(const v1::Snapshot before, context.client().GetSnapshot(ref));
    return ShowSnapshot(context, before);
  }
  const StatusOr<v1::Session> session = context.client().GetSession(ref);
  if (session.ok()) {
    // A snapshot may have taken the name of a session that no longer holds it.
    const bool holds_name =
        session->state() != v1::Session::REMOVED && session->state() != v1::Session::IMPORTED;
    ASSIGN_OR_RETURN(const auto named, FindSnapshot(context, holds_name ? "" : ref));
    const bool taken = named && std::count(named->names().begin(), named->names().end(), ref) > 0;
    return taken ? ShowSnapshot(context, *named) : ShowSession(context, *session);
  }
  if (ReasonOf(session.status()) != v1::SESSION_NOT_FOUND) return session.status();
  const StatusOr<v1::Snapshot> snapshot = context.client().GetSnapshot(ref);
  if (ReasonOf(snapshot.status()) == v1::NOT_PERMITTED) return session.status();
  return snapshot.ok() ? ShowSnapshot(context, *snapshot) : snapshot.status();
}

// With their ids, since several may have had one name.
Status ListRemoved(const Context& context, const std::vector<v1::Session>& sessions) {
  std::string ids;
  Table table({"NAME", "ID", "STEP", "IMAGE", "OWNER", "CREATED", "REMOVED"});
  for (const v1::Session& session : sessions) {
    ids += Printable(session.id()) + "\n";
    table.AddRow({session.name(), session.id(), Cat(session.last_step()), session.image(),
                  session.owner(), FormatAge(session.create_time()),
                  FormatAge(session.remove_time())});
  }
  return Print(context.Has("quiet") ? ids : table.Render());
}

Status ListSessions(Context& context) {
  v1::ListSessionsRequest request;
  request.set_removed(context.Has("removed"));
  ASSIGN_OR_RETURN(const auto selector, context.Labels("selector"));
  request.mutable_selector()->insert(selector.begin(), selector.end());
  ASSIGN_OR_RETURN(const std::vector<v1::Session> sessions, context.client().ListSessions(request));
  if (context.json()) return PrintJsonList(sessions, &v1::ListSessionsResponse::mutable_sessions);
  if (request.removed()) return ListRemoved(context, sessions);
  std::string names;
  Table table(
      {"NAME", "STATE", "STEP", "IMAGE", "MEMORY", "CPUS", "RUNS UNDER", "OWNER", "CREATED"});
  for (const v1::Session& session : sessions) {
    names += Printable(session.name()) + "\n";
    table.AddRow({session.name(), SessionState(session), Cat(session.last_step()), session.image(),
                  FormatSize(session.machine().memory_bytes()), Cat(session.machine().cpus()),
                  FormatAccelerator(session.platform()), session.owner(),
                  FormatAge(session.create_time())});
  }
  return Print(context.Has("quiet") ? names : table.Render());
}

std::string Share(uint64_t part, uint64_t whole, std::string_view of_what) {
  if (whole == 0) return "";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  return Cat(absl::StrFormat("%.1f%% of ", percent), of_what);
}

Status Stats(Context& context) {
  ASSIGN_OR_RETURN(const v1::Stats stats, context.client().GetStats());
  const uint64_t compression_saves =
      stats.unique_bytes() - std::min(stats.unique_bytes(), stats.compressed_bytes());
  Table table;
  const auto add = [&](std::string_view name, const std::string& value, const std::string& note) {
    table.AddRow({{name, Color::kBold}, value, note});
  };
  add("sessions", Cat(stats.sessions()), Cat(stats.running_sessions(), " running"));
  add("snapshots", Cat(stats.snapshots()), "");
  add("images", Cat(stats.images()), "");
  table.AddRow({});
  add("as full copies", FormatSize(stats.logical_bytes()), "");
  add("  zero pages save", FormatSize(stats.zero_bytes()),
      Share(stats.zero_bytes(), stats.logical_bytes(), "that"));
  add("  sharing saves", FormatSize(stats.shared_bytes()),
      Share(stats.shared_bytes(), stats.shared_bytes() + stats.unique_bytes(), "the rest"));
  add("  compression saves", FormatSize(compression_saves),
      Share(compression_saves, stats.unique_bytes(), "the rest"));
  add("pages stored", FormatSize(stats.compressed_bytes()), "");
  add("index", FormatSize(stats.index_bytes()), "");
  table.AddRow({});
  add("on disk", FormatSize(stats.disk_bytes()), "with records and logs");
  add("in memory", FormatSize(stats.memory_bytes()),
      "limit " + FormatSize(stats.memory_limit_bytes()));
  return context.PrintResult(stats, table.Render());
}

}  // namespace

void AddReportCommands(Commands& commands) {
  commands.push_back(
      {.name = "ls",
       .summary = "lists sessions",
       .details = "Imported sessions come last.",
       .options = {{"quiet", "", "prints only their names; with --removed, their ids", 'q'},
                   {"removed", "", "lists the removed sessions that are still on record"},
                   SelectorOption()},
       .examples = {"snapctl ls", "snapctl ls --selector run=42",
                    "snapctl ls --json | jq -r '.sessions[].id'"},
       .run = ListSessions});
  commands.push_back(
      {.name = "show",
       .operands = "REF",
       .summary = "describes a session, a step or a snapshot",
       .details = "Does not wake a session.",
       .examples = {"snapctl show work", "snapctl show work@12", "snapctl show tests-pass"},
       .run = Show});
  commands.push_back({.name = "stats",
                      .summary = "measures the store, and what it saves",
                      .examples = {"snapctl stats"},
                      .run = Stats});
}

}  // namespace snapvm::cli
