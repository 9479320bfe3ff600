// snapctl transcript.

#include "snapvm/transcript.h"

#include <optional>
#include <utility>
#include <vector>

#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/output.h"
#include "clients/cli/transcript_text.h"
#include "clients/cli/worktree/baseline.h"
#include "proto/json.h"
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

// Prints steps, each with its files.
class TranscriptPrinter {
 public:
  TranscriptPrinter(const Context& context, std::string session_id, TranscriptStyle style,
                    v1::DiffDisksRequest diff)
      : context_(context),
        session_id_(std::move(session_id)),
        style_(style),
        diff_(std::move(diff)) {}

  Status Add(const v1::TranscriptStep& step) {
    const v1::Step::Kind kind = step.step().kind();
    if (context_.Has("no-files")) return PrintStep(step, std::nullopt);
    if (kind != v1::Step::MARK) RETURN_IF_ERROR(Flush(step.step().snapshot_before()));
    if (!waiting_.empty() || (kind == v1::Step::RESTORE_FILES && !step.step().snapshot().empty())) {
      waiting_.push_back(step);
      return OkStatus();
    }
    if (kind != v1::Step::TURN) return PrintStep(step, std::nullopt);
    ASSIGN_OR_RETURN(const TurnFiles files, FilesOfTurn(step));
    return PrintStep(step, files);
  }

  // Prints a restore of files, with what changed from then until `ref` unless that is empty. It
  // ends the open turn, and an agent that was at work goes on with no turn.
  Status Flush(const std::string& ref) {
    for (const v1::TranscriptStep& step : std::exchange(waiting_, {})) {
      std::optional<TurnFiles> files;
      if (step.step().kind() == v1::Step::RESTORE_FILES && !ref.empty()) {
        ASSIGN_OR_RETURN(files, Compare(step.step().snapshot(), ref));
      }
      RETURN_IF_ERROR(PrintStep(step, files));
    }
    return OkStatus();
  }

  bool printed() const { return printed_; }

 private:
  StatusOr<TurnFiles> FilesOfTurn(const v1::TranscriptStep& turn) {
    const bool running = turn.step().state() == v1::Step::RUNNING;
    if (!running && turn.last_snapshot().empty()) {
      return TurnFiles{.problem = turn.step().state() == v1::Step::INTERRUPTED
                                      ? "it was interrupted before a snapshot"
                                      : "it has no snapshot"};
    }
    return Compare(turn.step().snapshot_before(), running ? session_id_ : turn.last_snapshot());
  }

  // Disks that cannot be compared must not hide the rest of the transcript.
  StatusOr<TurnFiles> Compare(const std::string& before, const std::string& after) {
    diff_.set_before_ref(before);
    diff_.set_after_ref(after);
    StatusOr<v1::DiffDisksResponse> diff = DiskClient(context_.client()).Diff(diff_);
    if (diff.ok()) return TurnFiles{*std::move(diff)};
    if (ReasonOf(diff.status()) == v1::DAEMON_UNAVAILABLE) return diff.status();
    return TurnFiles{.problem = Printable(ToStd(diff.status().message()))};
  }

  Status PrintStep(const v1::TranscriptStep& step, const std::optional<TurnFiles>& files) {
    const char* separator = std::exchange(printed_, true) ? "\n" : "";
    if (context_.json()) return PrintTranscriptJson(step, files);
    return Print(separator + RenderTranscriptStep(step, files ? &*files : nullptr, style_));
  }

  const Context& context_;
  const std::string session_id_;
  const TranscriptStyle style_;
  v1::DiffDisksRequest diff_;
  std::vector<v1::TranscriptStep> waiting_;  // A restore, and any marks since.
  bool printed_ = false;
};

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

  TranscriptPrinter printer(context, session.id(), style, std::move(diff));
  RETURN_IF_ERROR(TranscriptClient(client).Read(
      request, [&](const v1::TranscriptStep& step) { return printer.Add(step); }));
  RETURN_IF_ERROR(printer.Flush(to ? "" : session.id()));
  if (!printer.printed() && !context.json()) {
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
