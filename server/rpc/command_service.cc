#include <csignal>
#include <cstring>
#include <map>

#include "proto/times.h"
#include "server/api/commands.h"
#include "server/machine/command_input.h"
#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/command.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

using Updates = grpc::ServerWriter<v1::CommandUpdate>;

Watcher WatcherOn(Call* call, Updates* updates) {
  return {[updates](const v1::CommandUpdate& update) { return Send(updates, update); },
          CancelledFn(call)};
}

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

class CommandService final : public v1::CommandService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status Exec(Call* call, const v1::ExecRequest* in, Updates* updates) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      v1::ExecRequest same_in_a_retry = *in;
      same_in_a_retry.clear_output_offset();
      ASSIGN_OR_RETURN(SessionCall on, SessionCall::Open(sessions_, caller, same_in_a_retry));
      return server::Exec(on.session, *in, on.request, WatcherOn(call, updates));
    });
  }

  grpc::Status Attach(Call* call, const v1::AttachRequest* in, Updates* updates) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      // To follow a command wakes its session, and can hold the command up.
      if (!in->no_wait() && CheckRunning(*session, in->command_id()).ok()) {
        RETURN_IF_ERROR(caller.Needing(Need::kUse).CheckNeed(session->Describe()));
      }
      return server::Attach(session, *in, WatcherOn(call, updates));
    });
  }

  grpc::Status WriteInput(Call* call, const v1::WriteInputRequest* in,
                          v1::WriteInputResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      RETURN_IF_ERROR(CheckSize("the input", in->data().size(), kMaxDataBytes));
      v1::Input input;
      input.set_data(in->data());
      input.set_close(in->close());
      if (in->has_offset()) input.set_claimed_offset(in->offset());
      // The command decides when it reads, so this waits as long as the client does.
      return Tell(call, caller, in->session(), in->command_id(), std::move(input), kNoDeadline);
    });
  }

  grpc::Status ResizeTerminal(Call* call, const v1::ResizeTerminalRequest* in,
                              v1::ResizeTerminalResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      RETURN_IF_ERROR(CheckTerminal(in->size()));
      v1::Input input;
      *input.mutable_resize() = in->size();
      // Nothing limits their size, and a record with an oversized segment cannot be exported.
      input.DiscardUnknownFields();
      return Tell(call, caller, in->session(), in->command_id(), std::move(input), After(kMaxWait));
    });
  }

  grpc::Status SignalCommand(Call* call, const v1::SignalCommandRequest* in,
                             v1::SignalCommandResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      if (in->signal() < 1 || in->signal() > 64) {
        return Error(v1::INVALID_REQUEST, Cat(in->signal(), " is not a signal; give 1 to 64"));
      }
      ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(sessions_, caller, *in));
      if (!on.retry()) RETURN_IF_ERROR(CheckRunning(*on.session, in->command_id()));
      v1::Input input;
      input.set_signal(in->signal());
      const StepIntent intent{v1::Step::SIGNAL,
                              Cat(SignalName(in->signal()), " to ", in->command_id()), in->labels(),
                              on.request, in->command_id()};
      const auto send = [&](Guest& guest) {
        return Deliver(guest, caller, in->command_id(), input, After(kMaxWait));
      };
      ASSIGN_OR_RETURN(*out->mutable_step(), on.session->RunStep(intent, send));
      return OkStatus();
    });
  }

  grpc::Status ListCommands(Call* call, const v1::ListCommandsRequest* in,
                            v1::ListCommandsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      ASSIGN_OR_RETURN(const auto commands, session->Commands());
      std::map<std::string, v1::Command> by_start;
      for (const auto& command : commands) {
        const v1::Command info = command->Describe();
        by_start[snapshot::KeyPart(Between({}, info.start_time()).count()) + info.id()] = info;
      }
      for (auto it = by_start.upper_bound(page.after); it != by_start.end(); ++it) {
        if (static_cast<size_t>(out->commands_size()) == page.size) {
          out->set_next_page_token(PageToken(std::prev(it)->first));
          break;
        }
        *out->add_commands() = it->second;
      }
      return OkStatus();
    });
  }

 private:
  // Passes on a request about a running command that is not a step of its own.
  Status Tell(Call* call, const Caller& caller, const std::string& name,
              const std::string& command_id, v1::Input input, Deadline deadline) {
    ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, name));
    RETURN_IF_ERROR(CheckRunning(*session, command_id));
    ASSIGN_OR_RETURN(const Session::Use use, session->Wake());
    session->Charge(input.ByteSizeLong());
    const Status status =
        Deliver(*use.guest, caller, command_id, std::move(input), deadline, CancelledFn(call));
    // What a guest takes after its last snapshot is lost with it.
    RETURN_IF_ERROR(use.guest->AwaitRelease());
    // If the agent has forgotten the command by now, it is because it ended.
    if (ReasonOf(status) == v1::COMMAND_NOT_FOUND)
      RETURN_IF_ERROR(CheckRunning(*session, command_id));
    return status;
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCommandService(Sessions& sessions) {
  return std::make_unique<CommandService>(sessions);
}

}  // namespace snapvm::server::rpc
