#include "server/api/input.h"

#include <cstring>
#include <memory>
#include <utility>

#include "server/api/session_call.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/machine/command.h"
#include "server/machine/command_requests.h"
#include "server/machine/guest.h"
#include "server/records/session_change.h"
#include "server/session/guest_slot.h"

namespace snapvm::server {
namespace {

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? Cat("SIG", name) : Cat("signal ", signal);
}

// Nothing reaches a command but through its record.
Status Deliver(Guest& guest, const Caller& caller, const std::string& command_id, v1::Input input,
               Deadline deadline, const vmm::Cancelled& cancelled = {}) {
  const std::shared_ptr<Command> command = guest.commands().Find(command_id);
  if (command == nullptr || !command->running()) {
    return Error(v1::COMMAND_CLOSED, Cat("command ", command_id, " has ended"));
  }
  const agent::Request request = RequestFor(command_id, input);
  input.set_caller(caller.name());
  command->AddInput(std::move(input));
  return guest.Call(request, deadline, cancelled).status();
}

}  // namespace

Status InputApi::Write(const Caller& caller, const v1::WriteInputRequest& in,
                       const ClientCall& client) {
  RETURN_IF_ERROR(CheckSize("the input", in.data().size(), kMaxDataBytes));
  v1::Input input;
  input.set_data(in.data());
  input.set_close(in.close());
  if (in.has_offset()) input.set_claimed_offset(in.offset());
  // The command decides when it reads, so this waits as long as the client does.
  return Send(client, caller, in.session(), in.command_id(), std::move(input), kNoDeadline);
}

Status InputApi::Resize(const Caller& caller, const v1::ResizeTerminalRequest& in,
                        const ClientCall& client) {
  RETURN_IF_ERROR(CheckTerminal(in.size()));
  v1::Input input;
  *input.mutable_resize() = in.size();
  // Nothing limits their size, and a record with an oversized segment cannot be exported.
  input.DiscardUnknownFields();
  return Send(client, caller, in.session(), in.command_id(), std::move(input), After(kMaxWait));
}

Status InputApi::Signal(const Caller& caller, const v1::SignalCommandRequest& in,
                        v1::SignalCommandResponse& out) {
  if (in.signal() < 1 || in.signal() > 64) {
    return Error(v1::INVALID_REQUEST, Cat(in.signal(), " is not a signal; give 1 to 64"));
  }
  ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(requests_, sessions_, caller, in));
  if (!on.retry()) RETURN_IF_ERROR(lookup_.CheckRunning(*on.session, in.command_id()));
  v1::Input input;
  input.set_signal(in.signal());
  const StepIntent intent{v1::Step::SIGNAL, Cat(SignalName(in.signal()), " to ", in.command_id()),
                          in.labels(), on.request, in.command_id()};
  const auto send = [&](Guest& guest) {
    return Deliver(guest, caller, in.command_id(), input, After(kMaxWait));
  };
  ASSIGN_OR_RETURN(*out.mutable_step(), on.session->steps().Run(intent, send));
  return OkStatus();
}

// Passes on a request about a running command that is not a step of its own.
Status InputApi::Send(const ClientCall& client, const Caller& caller, const std::string& name,
                      const std::string& command_id, v1::Input input, Deadline deadline) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, name));
  RETURN_IF_ERROR(lookup_.CheckRunning(*session, command_id));
  ASSIGN_OR_RETURN(const GuestHandle handle, session->lifecycle().Wake());
  session->record().Charge(input.ByteSizeLong());
  const Status status =
      Deliver(*handle.guest, caller, command_id, std::move(input), deadline, client.cancelled);
  // What a guest takes after its last snapshot is lost with it.
  RETURN_IF_ERROR(handle.guest->AwaitThaw());
  // If the agent has forgotten the command by now, it is because it ended.
  if (ReasonOf(status) == v1::COMMAND_NOT_FOUND)
    RETURN_IF_ERROR(lookup_.CheckRunning(*session, command_id));
  return status;
}

}  // namespace snapvm::server
