// What runs in throw-away copies: inspect and bisect.
#include "snapvm/inspection.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/follower.h"
#include "clients/cli/format.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

using Check = v1::Bisection::Check;

constexpr Duration kCheckTimeout = std::chrono::minutes(5);
constexpr size_t kOutputLines = 10;
constexpr int kSuspectsShown = 20;

// Adds to `spec`.
Status ReadSpec(const Context& context, v1::CommandSpec& spec) {
  for (size_t i = 1; i < context.operands().size(); ++i) spec.add_argv(context.operands()[i]);
  for (const std::string& variable : context.Values("env")) {
    if (variable.starts_with('=') || variable.find('=') == std::string::npos) {
      return UsageError(Cat("--env: ", Quoted(variable), " is not of the form NAME=VALUE"));
    }
    spec.add_environment(variable);
  }
  spec.set_directory(context.Value("cwd"));
  spec.set_user(context.Value("user"));
  ASSIGN_OR_RETURN(const std::optional<Duration> timeout, context.Time("timeout"));
  if (timeout) *spec.mutable_timeout() = ToProto(*timeout);
  return OkStatus();
}

Status Inspect(Context& context) {
  const bool shell = context.operands().size() == 1;
  v1::ExecRequest request;
  v1::CommandSpec& spec = *request.mutable_spec();
  if (context.Has("tty") || (shell && isatty(STDIN_FILENO) != 0)) {
    *spec.mutable_terminal() = CurrentTerminalSize();
    const char* kind = std::getenv("TERM");
    spec.add_environment(Cat("TERM=", kind != nullptr && *kind != '\0' ? kind : "xterm"));
  }
  RETURN_IF_ERROR(ReadSpec(context, spec));
  if (shell) {
    for (const char* word : {"sh", "-c", kStartShell}) spec.add_argv(word);
  }
  spec.set_open_input(shell || context.Has("interactive"));

  std::optional<ThrowAwayCopy> copy;
  const auto start = [&]() -> StatusOr<CommandHandle> {
    ASSIGN_OR_RETURN(copy, InspectionClient(context.client()).OpenCopy(context.operand(0)));
    if (shell && IsTerminal(STDERR_FILENO)) {
      PrintNotice(Cat("this is a copy of ", context.operand(0),
                      " with no network, and goes when you ",
                      "leave; meanwhile, other commands reach it as ", copy->id()));
    }
    request.set_session(copy->id());
    return context.client().Exec(request);
  };
  const StatusOr<int> status = FollowCommand({.json = context.json(),
                                              .input = spec.open_input(),
                                              .signals = true,
                                              .join_terminals = true,
                                              .hang_up_on_term = shell,
                                              .in_throwaway_copy = true},
                                             start);
  // However this ends, the copy is gone.
  if (copy) copy->Close().IgnoreError();
  RETURN_IF_ERROR(status.status());
  context.set_exit_status(*status);
  return OkStatus();
}

// What the check printed last, as indented lines of plain text.
std::string OutputOf(const Check& check) {
  const std::vector<std::string> lines = absl::StrSplit(check.output(), '\n', absl::SkipEmpty());
  std::string text;
  for (size_t i = lines.size() - std::min(lines.size(), kOutputLines); i < lines.size(); ++i) {
    text += Cat("  | ", Printable(lines[i]), "\n");
  }
  return text;
}

// The first line begins with the ref, for scripts.
StatusOr<std::string> DescribeFinding(const Context& context, const v1::Bisection& result) {
  const std::string session = context.operand(0);
  const auto ref = [&](uint64_t step) { return Cat(Printable(session), "@", step); };
  const uint64_t failing = result.first_failing_step();
  const auto& suspects = result.suspect_steps();
  std::string text = Cat(ref(failing), " is the first step after which the check ",
                         suspects.size() == 1 ? "fails\n" : "is known to fail\n");
  if (suspects.size() > 1) {
    absl::StrAppend(&text, "It passes after ", ref(result.last_passing_step()), ". Any of ",
                    suspects.size(), " steps can be the cause, since they overlapped, have no ",
                    "snapshot or were skipped:\n");
  }
  Table table;
  for (int i = 0; i < std::min(suspects.size(), kSuspectsShown); ++i) {
    ASSIGN_OR_RETURN(const v1::Step step, context.client().GetStep(session, suspects[i]));
    table.AddRow({"",
                  {Cat(step.number()), Color::kBold},
                  FormatTime(step.start_time()),
                  Words(v1::Step::Kind_Name(step.kind())),
                  StepOutcome(step),
                  step.caller(),
                  StepSummary(step)});
  }
  if (suspects.size() > kSuspectsShown) table.AddRow({"", "..."});
  text += table.Render();
  for (const Check& check : result.checks()) {
    if (check.step() != failing) continue;
    absl::StrAppend(&text, "The check there: ", Printable(check.detail()), "\n", OutputOf(check));
  }
  return text;
}

// Where a scan saw the answer change after the first failure.
std::string LaterChanges(const std::string& session, const v1::Bisection& result) {
  std::string text;
  std::optional<Check::Verdict> last;
  for (const Check& check : result.checks()) {
    if (check.verdict() == Check::SKIPPED || (!last && check.verdict() == Check::PASSES)) continue;
    if (last && last != check.verdict()) {
      absl::StrAppend(&text, "It ", check.verdict() == Check::PASSES ? "passes" : "fails",
                      " again after ", Printable(session), "@", check.step(), ".\n");
    }
    last = check.verdict();
  }
  return text;
}

// Why no step can be named.
std::string Explain(const v1::Bisection& result, bool scan) {
  const auto& checks = result.checks();
  const auto skipped = std::find_if(checks.begin(), checks.end(), [](const Check& check) {
    return check.verdict() == Check::SKIPPED;
  });
  const std::string skips =
      skipped == checks.end()
          ? ""
          : Cat("; it was skipped after step ", skipped->step(), " (", skipped->detail(), ")");
  switch (result.outcome()) {
    case v1::Bisection::FAILS_FROM_START:
      return Cat("the check fails from the start, after step ", result.first_failing_step(), skips,
                 "; it must exit with 0 while all is well, or give a later --from");
    case v1::Bisection::NEVER_FAILS:
      if (static_cast<uint64_t>(checks.size()) == result.snapshots()) {
        return Cat("the check does not fail after any step that has a snapshot", skips);
      }
      return Cat("the check failed at none of the ", checks.size(), " steps tried, of ",
                 result.snapshots(), skips,
                 "; a later step may have hidden what it looks for: --scan tries every step");
    default:
      return Cat("the check gave no answer after any step", scan ? "" : " tried", skips);
  }
}

Status Bisect(Context& context) {
  BisectOptions options{.session = context.operand(0), .scan = context.Has("scan")};
  if (options.session.find('@') != std::string::npos) {
    return UsageError(Cat("bisect: ", Quoted(options.session),
                          " is not a session; give the steps with --from and --to"));
  }
  *options.check.mutable_timeout() = ToProto(kCheckTimeout);
  RETURN_IF_ERROR(ReadSpec(context, options.check));
  ASSIGN_OR_RETURN(options.from_step, context.Number("from", 0, UINT64_MAX));
  ASSIGN_OR_RETURN(options.to_step, context.Number("to", 0, UINT64_MAX));
  if (options.from_step.value_or(0) > options.to_step.value_or(UINT64_MAX)) {
    return UsageError("bisect: --from is after --to; swap them");
  }
  options.on_check = [&](const Check& check) {
    if (context.json()) return;
    PrintNotice(Cat(options.session, "@", check.step(), ": ",
                    Words(Check::Verdict_Name(check.verdict())),
                    check.verdict() == Check::PASSES ? "" : Cat(" (", check.detail(), ")")));
  };
  ASSIGN_OR_RETURN(const v1::Bisection result, InspectionClient(context.client()).Bisect(options));

  const bool found = result.outcome() == v1::Bisection::FOUND;
  std::string text;
  if (found) {
    ASSIGN_OR_RETURN(text, DescribeFinding(context, result));
  }
  if (options.scan) text += LaterChanges(options.session, result);
  RETURN_IF_ERROR(context.PrintResult(result, text));
  if (!found) return absl::NotFoundError(Explain(result, options.scan));
  if (!context.json() && static_cast<uint64_t>(result.checks_size()) < result.snapshots()) {
    PrintNotice("this assumes one change from passing to failing; --scan tries every step");
  }
  return OkStatus();
}

}  // namespace

void AddInspectionCommands(Commands& commands) {
  commands.push_back(
      {.name = "inspect",
       .operands = "REF -- [ARGV...]",
       .summary = "opens a shell in a throw-away copy of a moment",
       .details = "The copy has the processes, memory and files of REF, and no network. It goes "
                  "when the shell or ARGV ends, and the original is not changed. Exits as "
                  "'snapctl exec' does.\n\n"
                  "What you see there comes from that guest's kernel and programs, which its root "
                  "may have replaced. 'snapctl cat', 'files' and 'diff' do not rely on them.",
       .options = WithCwdEnvUserOptions({{"interactive", "", "passes stdin to ARGV", 'i'},
                                         {"tty", "", "runs ARGV on a terminal", 't'},
                                         {"timeout", "TIME", "then kills it"}}),
       .examples = {"snapctl inspect work@12", "snapctl inspect work@12 -- ps"},
       .run = Inspect,
       .passes_exit_status = true});
  commands.push_back(
      {.name = "bisect",
       .operands = "SESSION -- ARGV...",
       .summary = "finds the first step after which a check fails",
       .details = "Runs ARGV in throw-away copies of the session's steps, with no network. Exit "
                  "status 0 passes, 125 or a missing program skips the step, and anything else "
                  "fails.\n\n"
                  "Halving assumes one change from passing to failing. If a later step may have "
                  "undone or hidden it, use --scan. Exits with 1 if it can name no step.",
       .options = WithCwdEnvUserOptions(
           {{"from", "N", "the first step to try; default: 0"},
            {"to", "N", "the last step to try; default: the latest"},
            {"scan", "", "tries every step in order, and reports each change"},
            {"timeout", "TIME", "a check that takes longer fails; or 'never'; default: 5m"}}),
       .examples = {"snapctl bisect work --cwd /src -- make test",
                    "snapctl bisect work --scan -- test ! -e /etc/cron.d/update"},
       .run = Bisect});
}

}  // namespace snapvm::cli
