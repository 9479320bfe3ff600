#include "clients/gateway/e2b/interpreter/execute.h"

#include <csignal>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "clients/gateway/e2b/interpreter/cell_output.h"
#include "clients/gateway/e2b/interpreter/program.h"
#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway {
namespace {

constexpr char kCellKeepalive[] = "{\"type\":\"keepalive\"}\n";

// Node's fetch gives up after 5 minutes of silence. Much more often would defeat the Python SDK's
// `timeout`, which is a limit on silence.
constexpr int kCellKeepaliveSeconds = 240;

StatusOr<Duration> CellKeepaliveInterval(const Call& call) {
  const std::string given = call.Header("Keepalive-Ping-Interval");
  int seconds = kCellKeepaliveSeconds;
  if (!given.empty() && (!absl::SimpleAtoi(given, &seconds) || seconds < 1)) {
    return absl::InvalidArgumentError("Keepalive-Ping-Interval must be 1 or more whole seconds");
  }
  return std::chrono::seconds(seconds);
}

StatusOr<CellCommand> ReadCellRequest(Call& call) {
  ASSIGN_OR_RETURN(const Json body, call.ReadJson());
  return ParseCellRequest(body);
}

// The response begins once the program has accepted the cell, so a refusal has its own HTTP status.
class CellResponse {
 public:
  CellResponse(Exchange& http, Duration keepalive) : http_(http), keepalive_(keepalive) {}

  Status Add(const v1::Output& output) {
    const int64_t now = absl::GetCurrentTimeNanos();
    if (output.stream() != v1::Output::STDERR) return Send(output_.AddStdout(output.data(), now));
    ASSIGN_OR_RETURN(const std::string lines, output_.AddStderr(output.data(), now));
    return Send(lines);
  }

  Status End(const v1::Exit& exit) {
    if (!output_.accepted()) return InterpreterFailure(exit, output_.held_stderr());
    // By a broken connection, the SDKs know to ask whether the sandbox was killed.
    if (exit.cause() == v1::Exit::LOST) return absl::AbortedError(exit.detail());
    ASSIGN_OR_RETURN(std::string lines, output_.Finish(absl::GetCurrentTimeNanos()));
    // With 1, the program has reported the cell's error.
    if (exit.cause() != v1::Exit::EXITED || exit.status() > 1) {
      lines +=
          CellErrorLine("UnexpectedEndOfExecution", ToStd(InterpreterFailure(exit, "").message()));
    }
    return http_.End(lines);
  }

 private:
  Status Send(std::string_view lines) {
    if (!output_.accepted()) return OkStatus();
    if (!http_.begun()) RETURN_IF_ERROR(http_.Begin(200, {{"Content-Type", "application/json"}}));
    if (output_.in_line()) http_.RepeatWhileSilent("", keepalive_);
    if (!lines.empty()) RETURN_IF_ERROR(http_.Write(lines));
    if (!output_.in_line()) http_.RepeatWhileSilent(kCellKeepalive, keepalive_);
    return OkStatus();
  }

  Exchange& http_;
  const Duration keepalive_;
  CellOutput output_;
};

// Returns how the command ended.
StatusOr<v1::Exit> FollowCell(CommandHandle& command, CellResponse& response) {
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, command.Next());
    if (!update || update->has_gap()) return absl::DataLossError("some of the output was lost");
    if (update->has_ended()) return update->ended().command().exit();
    if (update->has_output()) RETURN_IF_ERROR(response.Add(update->output()));
  }
}

}  // namespace

Status ExecuteCell(Call& call) {
  const std::string given = call.Header("X-Access-Token");
  ASSIGN_OR_RETURN(const std::string secret, given.empty() ? call.Key() : given);
  ASSIGN_OR_RETURN(const Sandbox sandbox, OpenSandbox(call, secret));
  ASSIGN_OR_RETURN(const Duration keepalive, CellKeepaliveInterval(call));
  ASSIGN_OR_RETURN(CellCommand cell, ReadCellRequest(call));
  v1::ExecRequest request;
  request.set_session(sandbox.id());
  *request.mutable_spec() = std::move(cell.spec);

  // It outlasts a hang-up, after which the cell must still be interrupted.
  ASSIGN_OR_RETURN(const Client daemon, sandbox.daemon.WithToken(secret));
  StatusOr<CommandHandle> started = daemon.Exec(std::move(request));
  if (!started.ok()) return AsGuestError(started.status());
  const auto command = std::make_shared<CommandHandle>(*std::move(started));
  call.http().OnHangUp([command] { command->Cancel(); });

  Status sent = OkStatus();
  if (!cell.input.empty()) {
    sent = command->WriteInput(std::exchange(cell.input, {}));
    if (sent.ok()) sent = command->CloseInput();
    // Its exit says why.
    if (ReasonOf(sent) == v1::COMMAND_CLOSED) sent = OkStatus();
  }
  CellResponse response(call.http(), keepalive);
  const StatusOr<v1::Exit> exit = sent.ok() ? FollowCell(*command, response) : sent;
  if (exit.ok()) return response.End(*exit);

  command->Cancel();
  // Any other failure is the session's, and a signal would wake one that was paused.
  if (absl::IsCancelled(exit.status()) || absl::IsDataLoss(exit.status())) {
    v1::SignalCommandRequest interrupt;
    interrupt.set_session(sandbox.id());
    interrupt.set_command_id(command->started().command().id());
    interrupt.set_signal(SIGINT);
    daemon.SignalCommand(std::move(interrupt)).IgnoreError();
  }
  return AsGuestError(exit.status());
}

}  // namespace snapvm::gateway
