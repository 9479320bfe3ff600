#include <memory>

#include "server/api/commands.h"
#include "server/api/input.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/command.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class CommandService final : public v1::CommandService::Service, Handlers {
 public:
  CommandService(Gate& gate, CommandApi& commands, InputApi& input)
      : Handlers(gate), commands_(commands), input_(input) {}

  grpc::Status Exec(Call* call, const v1::ExecRequest* in,
                    grpc::ServerWriter<v1::CommandUpdate>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return commands_.Exec(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status Attach(Call* call, const v1::AttachRequest* in,
                      grpc::ServerWriter<v1::CommandUpdate>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return commands_.Attach(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status WriteInput(Call* call, const v1::WriteInputRequest* in,
                          v1::WriteInputResponse* /*out*/) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return input_.Write(caller, *in, ClientOf(call)); });
  }

  grpc::Status ResizeTerminal(Call* call, const v1::ResizeTerminalRequest* in,
                              v1::ResizeTerminalResponse* /*out*/) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return input_.Resize(caller, *in, ClientOf(call)); });
  }

  grpc::Status SignalCommand(Call* call, const v1::SignalCommandRequest* in,
                             v1::SignalCommandResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return input_.Signal(caller, *in, *out); });
  }

  grpc::Status ListCommands(Call* call, const v1::ListCommandsRequest* in,
                            v1::ListCommandsResponse* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return commands_.List(caller, *in, *out); });
  }

 private:
  CommandApi& commands_;
  InputApi& input_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeCommandService(Gate& gate, CommandApi& commands,
                                                  InputApi& input) {
  return std::make_shared<CommandService>(gate, commands, input);
}

}  // namespace snapvm::server::rpc
