// Input, signals and terminal sizes for a running command. None of these follows the command, as a
// CommandHandle would: a follower that does not read holds it up.
#include <algorithm>
#include <csignal>
#include <thread>

#include "clients/cpp/transport.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "clients/gateway/e2b/guest/process_lookup.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

// The SDKs send a keepalive every 50 seconds.
constexpr Duration kInputStreamPatience = std::chrono::minutes(10);
// The guest gives a killed command's processes as long to go.
constexpr Duration kKillPatience = std::chrono::seconds(10);

template <typename Request>
Request RequestAbout(const Sandbox& sandbox, const v1::Command& command) {
  Request request;
  request.set_session(sandbox.id());
  request.set_command_id(command.id());
  return request;
}

Status PassInput(const Sandbox& sandbox, const v1::Command& command, std::string_view data,
                 bool close) {
  auto request = RequestAbout<v1::WriteInputRequest>(sandbox, command);
  request.set_data(data.data(), data.size());
  request.set_close(close);
  // With no offset, a retry could deliver it twice.
  return sandbox.daemon.transport()
      ->Unary<v1::WriteInputResponse>("CommandService/WriteInput", request, {.retry = false})
      .status();
}

// Passes on the member "input" of `message`.
Status DeliverInput(const Sandbox& sandbox, const v1::Command& command, const JsonFields& message) {
  const JsonFields input = message.Object("input");
  const bool for_terminal = input.Has("pty");
  const std::string data = input.Bytes(for_terminal ? "pty" : "stdin");
  RETURN_IF_ERROR(message.status());
  if (for_terminal == input.Has("stdin")) {
    return absl::InvalidArgumentError("input must have one of 'stdin' and 'pty'");
  }
  if (for_terminal != command.terminal()) {
    return absl::FailedPreconditionError(Cat(
        "process ", command.pid(),
        for_terminal ? " has no terminal; write to its stdin" : " has a terminal; write to that"));
  }
  if (!command.open_input()) {
    return Error(v1::COMMAND_CLOSED, Cat("stdin not enabled or closed: process ", command.pid(),
                                         " was started without the option 'stdin'"));
  }
  return sdk::InPieces(data, [&](std::string_view piece) {
    return PassInput(sandbox, command, piece, /*close=*/false);
  });
}

// Protobuf's JSON has an enum's name or its number.
StatusOr<int> SignalOf(const Json& request) {
  const auto signal = request.find("signal");
  if (signal != request.end()) {
    if (*signal == "SIGNAL_SIGKILL" || *signal == SIGKILL) return SIGKILL;
    if (*signal == "SIGNAL_SIGTERM" || *signal == SIGTERM) return SIGTERM;
  }
  return absl::InvalidArgumentError("signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
}

// A command counts as running until the snapshot after its end is stored. Whoever has killed one
// expects to find it gone.
void AwaitEnd(const Sandbox& sandbox, const JsonFields& request) {
  const Deadline deadline = After(kKillPatience);
  for (Duration pause = std::chrono::milliseconds(2);
       Clock::now() < deadline && FindRunningProcess(sandbox, request).ok();
       pause = std::min<Duration>(2 * pause, std::chrono::milliseconds(100))) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

Status SendInput(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  ASSIGN_OR_RETURN(const v1::Command command, FindRunningProcess(call.sandbox, request));
  RETURN_IF_ERROR(DeliverInput(call.sandbox, command, request));
  return call.Send(Json::object());
}

Status StreamInput(GuestCall& call) {
  const std::optional<Duration> timeout = call.rpc.timeout();
  const Deadline deadline = timeout ? After(*timeout) : kNoDeadline;
  std::optional<v1::Command> command;
  while (true) {
    ASSIGN_OR_RETURN(
        const std::optional<std::string> text,
        call.rpc.Receive(std::min<Duration>(kInputStreamPatience, deadline - Clock::now())));
    if (!text) return call.Send(Json::object());
    ASSIGN_OR_RETURN(const Json body, ParseJson(*text));
    const JsonFields message(body);
    if (message.Has("start")) {
      ASSIGN_OR_RETURN(command, FindRunningProcess(call.sandbox, message.Object("start")));
    } else if (message.Has("data") && command) {
      RETURN_IF_ERROR(DeliverInput(call.sandbox, *command, message.Object("data")));
    } else if (!message.Has("keepalive")) {
      return absl::InvalidArgumentError("the stream must have 'start', then 'data' or 'keepalive'");
    }
  }
}

Status CloseStdin(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  ASSIGN_OR_RETURN(const v1::Command command, FindRunningProcess(call.sandbox, JsonFields(body)));
  if (command.terminal()) {
    return absl::FailedPreconditionError(
        Cat("process ", command.pid(), " has a terminal; send it Ctrl+D (0x04) instead"));
  }
  const Status status = PassInput(call.sandbox, command, "", /*close=*/true);
  if (ReasonOf(status) != v1::COMMAND_CLOSED) RETURN_IF_ERROR(status);
  return call.Send(Json::object());
}

Status SendSignal(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  ASSIGN_OR_RETURN(const v1::Command command, FindRunningProcess(call.sandbox, request));
  ASSIGN_OR_RETURN(const int number, SignalOf(body));
  auto signal = RequestAbout<v1::SignalCommandRequest>(call.sandbox, command);
  signal.set_signal(number);
  const Status status = call.sandbox.daemon.SignalCommand(signal).status();
  if (ReasonOf(status) == v1::COMMAND_CLOSED) return NoSuchProcess(command.pid());
  RETURN_IF_ERROR(status);
  if (number == SIGKILL) AwaitEnd(call.sandbox, request);
  return call.Send(Json::object());
}

Status UpdateProcess(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  const v1::TerminalSize size = TerminalSizeOf(request);
  ASSIGN_OR_RETURN(const v1::Command command, FindRunningProcess(call.sandbox, request));
  if (request.Has("pty")) {
    auto resize = RequestAbout<v1::ResizeTerminalRequest>(call.sandbox, command);
    *resize.mutable_size() = size;
    sdk::Transport& transport = *call.sandbox.daemon.transport();
    RETURN_IF_ERROR(transport
                        .Unary<v1::ResizeTerminalResponse>("CommandService/ResizeTerminal", resize,
                                                           transport.Work())
                        .status());
  }
  return call.Send(Json::object());
}

}  // namespace snapvm::gateway::envd
