#include "clients/gateway/e2b/templates/follower.h"

#include <algorithm>

#include "base/text.h"
#include "base/thread.h"
#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway {
namespace {

// With these, a piece of the log fits in a step's labels, however its bytes are escaped.
constexpr size_t kLogPieceBytes = 24 * kKiB;
constexpr size_t kLogPieceLines = 400;
constexpr size_t kOutputSliceBytes = 512;

constexpr std::chrono::milliseconds kFirstPollDelay(10);
constexpr std::chrono::milliseconds kLongestPollDelay(500);

}  // namespace

bool BuildFollower::IsLogFull() const {
  return record_.progress().log_entries >= kMaxBuildLogEntries ||
         record_.progress().log_bytes >= kMaxBuildLogBytes;
}

Status BuildFollower::CheckMayGoOn() const {
  if (record_.time_left() <= Duration::zero()) {
    return absl::DeadlineExceededError(
        Cat("the build has run past its limit of ", FormatDuration(kBuildTimeLimit)));
  }
  ASSIGN_OR_RETURN(const v1::Session session, daemon_.GetSession(record_.session().id()));
  if (!IsLive(session)) return absl::AbortedError("the build was cancelled");
  // Polls wake nothing, and the daemon may have paused the session, such as at its restart.
  ASSIGN_OR_RETURN(const v1::Session work, daemon_.GetSession(session_));
  if (work.state() != v1::Session::PAUSED || IsPausedSandbox(work)) return OkStatus();
  v1::ResumeSessionRequest resume;
  resume.set_session(session_);
  return daemon_.ResumeSession(resume).status();
}

StatusOr<std::optional<v1::Exit>> BuildFollower::Poll(const FollowedCommand& command) {
  if (command.step.command_id().empty()) {
    return absl::AbortedError(Cat("a command did not start: ", command.step.error().message()));
  }
  while (true) {
    int64_t& logged_bytes = record_.progress().*command.logged_bytes;
    v1::AttachRequest request;
    request.set_session(session_);
    request.set_command_id(command.step.command_id());
    request.set_output_offset(logged_bytes);
    request.set_no_wait(true);
    ASSIGN_OR_RETURN(CommandHandle handle, daemon_.Attach(std::move(request)));
    const v1::Command& state = handle.started().command();
    std::optional<v1::Exit> exit;
    if (state.state() == v1::Command::ENDED) exit = state.exit();
    if (IsLogFull()) return exit;

    OutputLines output;
    uint64_t missing_bytes = 0;
    const auto is_piece_full = [&] {
      return output.consumed_bytes() >= kLogPieceBytes || output.lines().size() >= kLogPieceLines;
    };
    while (!is_piece_full()) {
      ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, handle.Next());
      if (!update) break;
      missing_bytes += update->gap().size_bytes();
      const std::string_view data = update->output().data();
      for (size_t at = 0; at < data.size() && !is_piece_full(); at += kOutputSliceBytes) {
        output.Add(update->output().stream() == v1::Output::STDERR,
                   data.substr(at, kOutputSliceBytes));
      }
    }
    const bool has_more = is_piece_full();
    if (exit && !has_more) output.Finish();
    logged_bytes += static_cast<int64_t>(output.consumed_bytes() + missing_bytes);
    // Empty lines do not fill the log, but must not be read for ever either.
    record_.progress().log_bytes += static_cast<int64_t>(output.consumed_bytes() / 64);
    for (const OutputLines::Line& line : output.lines()) {
      record_.Log("info", command.log_step,
                  Cat(command.prefix, line.is_stderr ? " [stderr]: " : " [stdout]: ", line.text));
    }
    if (IsLogFull()) {
      record_.Log("warn", command.log_step,
                  Cat("The log is full. Further output is in: snapctl log ", session_));
    }
    if (!output.lines().empty() || IsLogFull()) RETURN_IF_ERROR(record_.Save());
    if (!has_more) return exit;
  }
}

StatusOr<BuildFollower::Outcome> BuildFollower::Wait(const FollowedCommand& command,
                                                     const std::function<Status()>& meanwhile) {
  for (Duration delay = kFirstPollDelay;;
       delay = std::min<Duration>(delay * 5 / 4, kLongestPollDelay)) {
    ASSIGN_OR_RETURN(std::optional<v1::Exit> exit, Poll(command));
    if (meanwhile) RETURN_IF_ERROR(meanwhile());
    if (exit) {
      ASSIGN_OR_RETURN(v1::Step step, daemon_.GetStep(session_, command.step.number()));
      if (step.state() != v1::Step::RUNNING) return Outcome{*std::move(exit), std::move(step)};
    }
    RETURN_IF_ERROR(CheckMayGoOn());
    if (!SleepUntil(After(delay), stop_)) return absl::CancelledError("the gateway is stopping");
  }
}

Status CheckCommandOutcome(const std::string& what, const BuildFollower::Outcome& outcome) {
  const v1::Exit& exit = outcome.exit;
  if (exit.status() == 0 && outcome.step.state() == v1::Step::DONE) return OkStatus();
  std::string cause = exit.status() == 0 ? outcome.step.error().message() : exit.detail();
  if (exit.cause() == v1::Exit::EXITED && exit.status() != 0) {
    cause = Cat("exit status ", exit.status(), cause.empty() ? "" : "; ", cause);
  }
  if (const auto& refusals = outcome.step.network().refusals(); !refusals.empty()) {
    cause += Cat("; the token's network does not include ", Printable(refusals[0].host(), 256));
  }
  return absl::FailedPreconditionError(Cat(what, ": ", cause));
}

}  // namespace snapvm::gateway
