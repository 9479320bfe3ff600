#include "clients/cli/commands.h"

#include "clients/cli/output.h"
#include "clients/cli/replay/play.h"
#include "clients/cli/replay/verdicts.h"
#include "proto/times.h"
#include "snapvm/replay.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kMaxJobs = 16;

StatusOr<v1::ReplayRequest> ReplayRequestOf(const Context& context) {
  v1::ReplayRequest request;
  RETURN_IF_ERROR(SelectSteps(context, request));
  request.set_chain(context.Has("chain"));
  ASSIGN_OR_RETURN(const auto jobs, context.Number("jobs", 1, kMaxJobs));
  if (request.chain() && jobs.value_or(1) > 1) {
    return UsageError("--chain runs one step at a time, so it cannot go with --jobs; drop one");
  }
  request.set_parallelism(jobs.value_or(0));
  for (const std::string& path : context.Values("ignore-path")) request.add_ignore_paths(path);
  for (const std::string& text : context.Values("ignore-output")) request.add_ignore_output(text);
  ASSIGN_OR_RETURN(const auto timeout, context.Time("timeout"));
  if (timeout) *request.mutable_step_timeout() = ToProto(*timeout);
  return request;
}

Status Replay(Context& context) {
  ASSIGN_OR_RETURN(const v1::ReplayRequest request, ReplayRequestOf(context));
  v1::ReplayResponse response;
  const auto print = [&](const v1::StepReplay& step) {
    *response.mutable_step() = step;
    return context.PrintResult(response, RenderStepReplay(step, UseColor()));
  };
  ASSIGN_OR_RETURN(const v1::ReplaySummary summary,
                   ReplayClient(context.client()).Replay(request, print));
  if (summary.different() > 0) context.set_exit_status(1);
  *response.mutable_summary() = summary;
  return context.PrintResult(response, RenderReplaySummary(summary));
}

}  // namespace

void AddReplayCommands(Commands& commands) {
  const Option from = {"from", "N", "the first step"};
  const Option to = {"to", "N", "the last step"};
  commands.push_back(
      {.name = "play",
       .operands = "SESSION",
       .summary = "shows a session's steps and output as they happened",
       .details = "Of the guest's escape sequences, only colours act on your terminal, unless you "
                  "ask for --raw. With --json, it prints one line for each part of the recording, "
                  "and does not wait.",
       .options = {from,
                   to,
                   {"speed", "FACTOR", "such as 0.5 or 10; 'max' waits for nothing"},
                   {"max-idle", "TIME", "the longest wait, or 'never' for no limit (default: 2s)"},
                   {"input", "", "also shows what callers sent to commands"},
                   {"quiet", "", "shows only output, each stream on its own", 'q'},
                   {"raw", "", "passes the guest's bytes unchanged; they can act on your terminal"},
                   {"cast", "FILE", "writes asciicast v2 instead; '-' is stdout", 'o'}},
       .examples = {"snapctl play work --speed 4", "snapctl play work --cast work.cast",
                    "snapctl play work --from 7 --to 7 --raw -q --speed max > output"},
       .run = Play});
  commands.push_back(
      {.name = "replay",
       .operands = "SESSION",
       .summary = "runs a session's steps again, and compares them with the record",
       .details = "Each step runs in a throw-away copy of the snapshot before it, with no network. "
                  "Its exit status, output and files are compared. This is re-execution: a step "
                  "that depends on chance or timing can differ. Exits with 1 if any step does. "
                  "With --json, it prints one line for each step, and one for the summary.",
       .options = {from,
                   to,
                   {"chain", "", "runs the steps one after another, in one copy"},
                   {"jobs", "N", "at most so many copies at once (default: by cores, up to 4)",
                    'j'},
                   {.name = "ignore-path",
                    .value = "PATTERN",
                    .help = "files that may differ, such as /var/log or '*.pyc'",
                    .repeatable = true},
                   {.name = "ignore-output",
                    .value = "REGEX",
                    .help = "text in a line of output that may differ",
                    .repeatable = true},
                   {"timeout", "TIME", "for each step (default: 1m, plus 5 times what it took)"}},
       .examples = {"snapctl replay work", "snapctl replay work --chain --from 10 --to 20",
                    "snapctl replay work --ignore-path __pycache__ --ignore-output 'in [0-9.]+s'"},
       .run = Replay});
}

}  // namespace snapvm::cli
