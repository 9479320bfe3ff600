// snapctl transcript.

#include "snapvm/transcript.h"

#include <optional>
#include <utility>

#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/output.h"
#include "clients/cli/transcript_text.h"
#include "clients/cli/worktree/baseline.h"
#include "snapvm/disk.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kFilesOfShortTurn = 30;
constexpr uint64_t kFilesOfFullTurn = 100'000;

// A session that `run` did not make may still have a work tree, with no ignore rules.
std::optional<v1::PathFilter> FilterOfTranscript(const Client& client, const v1::Session& session) {
  const StatusOr<std::optional<v1::PathFilter>> copied = FindBaselineFilter(client, session.id());
  if (copied.ok() && *copied) return *copied;
  if (!copied.ok()) PrintNotice(Cat("ignored files are listed too: ", copied.status().message()));
  if (session.settings().work_tree().empty()) return std::nullopt;
  v1::PathFilter filter;
  filter.set_root(session.settings().work_tree());
  return filter;
}

// A turn whose disks cannot be compared must not hide the rest of the transcript.
StatusOr<TurnFiles> ReadTurnFiles(const Client& client, const std::string& session_id,
                                  const v1::TranscriptStep& turn, v1::DiffDisksRequest& request) {
  const bool running = turn.step().state() == v1::Step::RUNNING;
  if (!running && turn.last_snapshot().empty()) {
    return TurnFiles{.problem = turn.step().state() == v1::Step::INTERRUPTED
                                    ? "it was interrupted before a snapshot"
                                    : "it has no snapshot"};
  }
  request.set_before_ref(turn.step().snapshot_before());
  request.set_after_ref(running ? session_id : turn.last_snapshot());
  StatusOr<v1::DiffDisksResponse> diff = DiskClient(client).Diff(request);
  if (diff.ok()) return TurnFiles{*std::move(diff)};
  if (ReasonOf(diff.status()) == v1::DAEMON_UNAVAILABLE) return diff.status();
  return TurnFiles{.problem = Printable(ToStd(diff.status().message()))};
}

Status PrintTranscriptJson(const v1::TranscriptStep& step, const std::optional<TurnFiles>& files) {
  ASSIGN_OR_RETURN(std::string line, ToJson(step));
  if (files) {
    v1::EvidenceGap problem;
    problem.set_message(files->problem);
    const bool known = files->problem.empty();
    ASSIGN_OR_RETURN(const std::string value, known ? ToJson(files->diff) : ToJson(problem));
    line.insert(line.rfind('}'), Cat(known ? R"(,"files":)" : R"(,"filesGap":)", value));
  }
  return Print(line + "\n");
}

Status Transcript(Context& context) {
  v1::ReadTranscriptRequest request;
  ASSIGN_OR_RETURN(const auto from, context.Number("from", 0, UINT64_MAX));
  ASSIGN_OR_RETURN(const auto to, context.Number("to", 0, UINT64_MAX));
  if (to && *to < from.value_or(0)) return UsageError("--to comes before --from");
  request.set_first_step(from.value_or(0));
  if (to) request.set_last_step(*to);
  const Client& client = context.client();
  // By id, since the name can come to mean another session.
  ASSIGN_OR_RETURN(const v1::Session session, client.GetSession(context.operand(0)));
  request.set_session(session.id());
  if (from > session.last_step()) return client.GetStep(session.id(), *from).status();

  const TranscriptStyle style{.full = context.Has("full"), .color = UseColor()};
  v1::DiffDisksRequest diff;
  diff.set_omit_hunks(true);
  diff.set_allow_unsynced(true);
  diff.set_omit_gaps_between(true);
  diff.set_max_changes(style.full || context.json() ? kFilesOfFullTurn : kFilesOfShortTurn);
  if (!context.Has("no-files") && !context.Has("all")) {
    if (const auto filter = FilterOfTranscript(client, session)) *diff.mutable_filter() = *filter;
  }

  bool printed = false;
  RETURN_IF_ERROR(
      TranscriptClient(client).Read(request, [&](const v1::TranscriptStep& step) -> Status {
        std::optional<TurnFiles> files;
        if (step.step().kind() == v1::Step::TURN && !context.Has("no-files")) {
          ASSIGN_OR_RETURN(files, ReadTurnFiles(client, session.id(), step, diff));
        }
        const char* separator = std::exchange(printed, true) ? "\n" : "";
        if (context.json()) return PrintTranscriptJson(step, files);
        return Print(separator + RenderTranscriptStep(step, files ? &*files : nullptr, style));
      }));
  if (!printed && !context.json()) {
    PrintNotice(from || to ? Cat(session.name(), " has no turns among those steps")
                           : Cat(session.name(),
                                 " has no turns; they begin with the requests that "
                                 "its policy names with --turn"));
  }
  return OkStatus();
}

}  // namespace

void AddTranscriptCommand(Commands& commands) {
  commands.push_back(
      {.name = "transcript",
       .operands = "SESSION",
       .summary = "shows an agent's prompts, answers and tool calls, by step",
       .details = "Each turn ends with the files that it changed. A tool's result comes with the "
                  "next turn, which sends it to the model. With --json, each step is one line, and "
                  "nothing is shortened. Works on paused, removed and imported sessions too.",
       .options = {{"from", "N", "the first step to show"},
                   {"to", "N", "the last"},
                   {"full", "", "shortens nothing, and shows system prompts and tools"},
                   {"all", "", "lists every changed file, not only the work tree's"},
                   {"no-files", "", "lists no files, and reads no disk"}},
       .examples = {"snapctl transcript work", "snapctl transcript work --from 4 --to 4 --full"},
       .run = Transcript});
}

}  // namespace snapvm::cli
