// The tools that keep, copy, restore and compare a session's states.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "clients/cli/mcp/excerpt.h"
#include "clients/cli/mcp/tool.h"
#include "clients/cli/rewind.h"
#include "snapvm/disk.h"

namespace snapvm::cli::mcp {
namespace {

constexpr uint64_t kMaxChanges = 20'000;
constexpr uint64_t kMaxHunkBytes = 16 * kMiB;
constexpr uint64_t kDefaultSteps = 20;
constexpr uint64_t kMaxSteps = 200;
constexpr size_t kMaxListed = 32;
constexpr size_t kMaxGapsShown = 5;
constexpr size_t kMaxSummaryBytes = 160;

StatusOr<ToolResult> KeepSnapshot(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  const std::string name = call.Text("name");
  v1::CreateSnapshotRequest request;
  request.set_session(session->id);
  if (!name.empty()) {
    ASSIGN_OR_RETURN(*request.mutable_name(), call.sandbox.SnapshotName(name));
  }
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, call.client.CreateSnapshot(request));
  return ToolResult{Cat("Kept a snapshot of ", session->name, ". Its ref is ",
                        name.empty() ? ShortId(snapshot.id()) : name)};
}

StatusOr<ToolResult> MakeForks(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr main, call.sandbox.Find(""));
  ASSIGN_OR_RETURN(const Sandbox::Ref from, call.sandbox.Resolve(call.Text("from"), main));
  ASSIGN_OR_RETURN(const std::vector<Sandbox::SessionPtr> forks,
                   call.sandbox.Fork(from, call.Number("count").value_or(1)));
  std::string text;
  for (const Sandbox::SessionPtr& fork : forks) text += fork->name + "\n";
  return ToolResult{Cat(text, "[give such a name as session to work in that fork; to keep its ",
                        "work, rewind the main session to it]")};
}

StatusOr<ToolResult> DiscardFork(const ToolCall& call) {
  RETURN_IF_ERROR(call.sandbox.Discard(call.Text("session")));
  return ToolResult{Cat("Discarded ", call.Text("session"), ".")};
}

std::string WhatStays(const ToolCall& call, const v1::OutsideEffects& effects) {
  std::string text;
  for (const std::string& line : DescribeOutsideEffects(effects)) text += line + "\n";
  return call.sandbox.WithNames(text);
}

StatusOr<ToolResult> RestorePath(const ToolCall& call, const Sandbox::Session& session,
                                 const Sandbox::Ref& to, const std::string& path) {
  v1::RestoreFilesRequest request;
  request.set_session(session.id);
  request.set_ref(to.for_daemon);
  request.set_path(call.sandbox.defaults().Locate(path).path());
  call.sandbox.defaults().Label(request, "rewind");
  ASSIGN_OR_RETURN(const v1::RestoreFilesResponse response, call.client.RestoreFiles(request));
  return ToolResult{Cat(WhatStays(call, response.outside()), "Restored ",
                        Pluralize(response.changed_paths(), "path"),
                        ". To undo that, rewind it to ", ShortId(response.step().snapshot_before()),
                        ". [", StepRef(session, response.step()), "]")};
}

StatusOr<ToolResult> RewindTo(const ToolCall& call) {
  if (call.Text("to").empty()) return absl::InvalidArgumentError("to is empty; give a ref, as @3");
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  ASSIGN_OR_RETURN(const Sandbox::Ref to, call.sandbox.Resolve(call.Text("to"), session));
  if (const std::string path = call.Text("path"); !path.empty()) {
    return RestorePath(call, *session, to, path);
  }
  v1::RewindSessionRequest request;
  request.set_session(session->id);
  request.set_ref(to.for_daemon);
  call.sandbox.defaults().Label(request, "rewind");
  ASSIGN_OR_RETURN(const v1::RewindSessionResponse response, call.client.RewindSession(request));
  return ToolResult{Cat(WhatStays(call, response.outside()), "Rewound. To undo that, rewind to ",
                        ShortId(response.step().snapshot_before()), ". [",
                        StepRef(*session, response.step()), "]")};
}

StatusOr<ToolResult> ShowDiff(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Find(call.Text("session")));
  const std::string from = call.Text("from").empty() ? "@0" : call.Text("from");
  ASSIGN_OR_RETURN(const Sandbox::Ref before, call.sandbox.Resolve(from, session));
  ASSIGN_OR_RETURN(const Sandbox::Ref after, call.sandbox.Resolve(call.Text("to"), session));
  v1::DiffDisksRequest request;
  request.set_before_ref(before.for_daemon);
  request.set_after_ref(after.for_daemon);
  if (const std::string path = call.Text("path"); !path.empty()) {
    request.set_path(call.sandbox.defaults().Locate(path).path());
  }
  request.set_omit_hunks(call.Flag("names_only"));
  request.set_allow_unsynced(call.Flag("allow_unsynced"));
  request.set_max_changes(kMaxChanges);
  request.set_max_hunk_bytes(kMaxHunkBytes);

  Excerpt patch(call.budget, call.Number("offset").value_or(0));
  uint64_t position = 0;
  uint64_t changes = 0;
  bool truncated = false;
  std::vector<std::string> gaps;
  RETURN_IF_ERROR(DiskClient(call.client).Diff(request, [&](const v1::DiffDisksResponse& part) {
    for (const v1::DiskChange& change : part.changes()) {
      const std::string text =
          request.omit_hunks() ? ChangeLetter(change) + Cat("\t", QuotePath(change.path()), "\n")
                               : FormatPatch(change);
      patch.AddAt(position, text);
      position += text.size();
    }
    for (const v1::EvidenceGap& gap : part.gaps()) gaps.push_back(gap.message());
    changes += part.changes_size();
    truncated = part.truncated();
    return call.cancelled.stop_requested() ? absl::CancelledError("cancelled") : OkStatus();
  }));
  std::string missing;
  for (size_t i = 0; i < std::min(gaps.size(), kMaxGapsShown); ++i) {
    missing += Cat("[", Printable(call.sandbox.WithNames(gaps[i])), "]\n");
  }
  if (gaps.size() > kMaxGapsShown) missing += "[more is not captured; call history]\n";
  const char* how = "narrow it with path or names_only, or repeat the call with";
  return ToolResult{Cat(call.Number("offset") ? patch.Page(how) : patch.HeadAndTail(how), missing,
                        "[", Pluralize(changes, "path differs", "paths differ"),
                        truncated ? ", and more that were not compared; give a path" : "", "]")};
}

// The last of `items` under a heading. Nothing if there are none.
std::string Section(const char* heading, const std::vector<std::string>& items) {
  if (items.empty()) return "";
  const size_t left_out = items.size() - std::min(items.size(), kMaxListed);
  return Cat(heading, left_out > 0 ? Cat(", less the first ", left_out) : "", ":\n  ",
             absl::StrJoin(items.begin() + left_out, items.end(), "\n  "), "\n");
}

StatusOr<std::string> Overview(const ToolCall& call, const Sandbox::Session& session) {
  ASSIGN_OR_RETURN(const std::vector<Sandbox::SessionPtr> all, call.sandbox.Sessions());
  std::vector<std::string> sessions;
  for (const Sandbox::SessionPtr& each : all) {
    const StatusOr<v1::Session> now = call.client.GetSession(each->id);
    sessions.push_back(Cat(each->name, each == all.front() ? " (main) " : " ",
                           now.ok() ? SessionState(*now).text : "unknown"));
  }

  v1::ListSnapshotsRequest kept;
  kept.set_session(session.id);
  kept.set_kept_only(true);
  ASSIGN_OR_RETURN(const std::vector<v1::Snapshot> found, call.client.ListSnapshots(kept));
  ASSIGN_OR_RETURN(const std::string prefix, call.sandbox.SnapshotName(""));
  std::vector<std::string> snapshots;
  for (const v1::Snapshot& snapshot : found) {
    const std::string ref = snapshot.names().empty() ? ShortId(snapshot.id()) : snapshot.names(0);
    snapshots.push_back(Cat(absl::StripPrefix(ref, prefix), " (after step ", snapshot.step(), ")"));
  }

  v1::ListCommandsRequest list;
  list.set_session(session.id);
  ASSIGN_OR_RETURN(const std::vector<v1::Command> commands, call.client.ListCommands(list));
  std::vector<std::string> running;
  for (const v1::Command& command : commands) {
    if (command.state() != v1::Command::RUNNING) continue;
    running.push_back(Cat(command.id(), " ", Printable(command.summary(), kMaxSummaryBytes)));
  }
  return Cat(Section("Your sessions", sessions), Section("Kept snapshots", snapshots),
             Section("Running commands", running));
}

StatusOr<ToolResult> ShowHistory(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Find(call.Text("session")));
  ASSIGN_OR_RETURN(const v1::Session now, call.client.GetSession(session->id));
  uint64_t first = std::min(call.Number("before").value_or(UINT64_MAX), now.last_step() + 1);
  std::string steps;
  for (uint64_t left = call.Number("count").value_or(kDefaultSteps); left > 0 && first > 0;
       --left) {
    ASSIGN_OR_RETURN(const v1::Step step, call.client.GetStep(session->id, first - 1));
    const std::string line =
        Cat("  @", step.number(), " ", Words(v1::Step::Kind_Name(step.kind())), " (",
            StepOutcome(step).text, step.snapshot().empty() ? ", no snapshot" : "",
            step.disk_unsynced() ? ", disk not synced" : "",
            step.command_id().empty() ? "" : ", command " + step.command_id(),
            "): ", Printable(call.sandbox.WithNames(step.summary()), kMaxSummaryBytes), "\n");
    if (!steps.empty() && steps.size() + line.size() > call.budget) break;
    steps.insert(0, line);
    --first;
  }
  ASSIGN_OR_RETURN(const std::string overview, Overview(call, *session));
  return ToolResult{
      Cat("Steps of ", session->name, ":\n",
          first > 0 ? Cat("[for earlier ones, call history with before ", first, "]\n") : "", steps,
          overview)};
}

}  // namespace

void AddHistoryTools(Tools& tools) {
  const std::string refs =
      " A ref is SESSION@N or @N for the state after step N, @N^ for that before it, a session's "
      "name for its present "
      "state, or what snapshot gave.";
  tools.push_back(
      {.name = "snapshot",
       .title = "Keep a snapshot",
       .description =
           "Takes a snapshot of files, memory and processes, and keeps it from expiry. "
           "Steps end in snapshots anyway; use this to mark a state worth coming back to.",
       .parameters = {{"name", Parameter::kText,
                       "A new, short name to use as its ref: letters, digits, '.', '_' and '-'."},
                      SessionParameter()},
       .run = KeepSnapshot});
  tools.push_back(
      {.name = "fork",
       .title = "Fork a session",
       .description = "Starts independent copies of a state, with its files and running processes, "
                      "and gives their names. They may be removed when this conversation ends." +
                      refs,
       .parameters = {{"from", Parameter::kText, "A ref. Default: the main session as it is now."},
                      {"count", Parameter::kNumber, "Default: 1.", false, 1, kMaxForks}},
       .run = MakeForks});
  tools.push_back({.name = "discard",
                   .title = "Discard a fork",
                   .description = "Removes one of your forks. Its refs stop working.",
                   .parameters = {{"session", Parameter::kText, "The fork's name.", true}},
                   .hints = {.destructive = true, .idempotent = true},
                   .run = DiscardFork});
  tools.push_back(
      {.name = "rewind",
       .title = "Rewind a session",
       .description = "Puts a session's files, memory and processes into another state: an earlier "
                      "one, or a fork's. The state that it leaves is saved first. What was sent "
                      "over the network is not undone." +
                      refs,
       .parameters = {{"to", Parameter::kText, "A ref.", true},
                      {"path", Parameter::kText,
                       "Puts back only this file or directory, and leaves processes running."},
                      SessionParameter()},
       .hints = {.destructive = true},
       .run = RewindTo});
  tools.push_back(
      {.name = "diff",
       .title = "Compare files",
       .description = "Gives a unified diff of the files on disk in two states." + refs,
       .parameters = {{"from", Parameter::kText,
                       "A ref. Default: @0, what the session began with."},
                      {"to", Parameter::kText, "A ref. Default: the session as it is now."},
                      {"path", Parameter::kText, "Only this file or directory. Default: all."},
                      {"names_only", Parameter::kFlag, "Gives only A, M or D and each path."},
                      {"allow_unsynced", Parameter::kFlag,
                       "Also compares a disk that may lack the latest writes."},
                      {"offset", Parameter::kNumber, "Where to go on, as a long diff says."},
                      SessionParameter()},
       .hints = kOnlyReads,
       .run = ShowDiff});
  tools.push_back(
      {.name = "history",
       .title = "Show the history",
       .description = "Lists a session's latest steps with their refs, its kept snapshots and its "
                      "running commands, and all your sessions.",
       .parameters = {{"before", Parameter::kNumber, "Only steps with a lower number.", false, 1},
                      {"count", Parameter::kNumber,
                       Cat("How many steps. Default: ", kDefaultSteps, "."), false, 1, kMaxSteps},
                      SessionParameter()},
       .hints = kOnlyReads,
       .run = ShowHistory});
}

}  // namespace snapvm::cli::mcp
