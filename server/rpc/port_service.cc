#include <memory>

#include "server/api/ports.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "snapvm/v1/port.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class PortService final : public v1::PortService::Service, Handlers {
 public:
  PortService(Gate& gate, SessionRegistry& sessions) : Handlers(gate), sessions_(sessions) {}

  grpc::Status Connect(
      Call* call,
      grpc::ServerReaderWriter<v1::ConnectResponse, v1::ConnectRequest>* stream) override {
    return Handle(call, stream, [&](const Caller& caller) {
      return ConnectToPort(sessions_, caller, ReaderOf(stream), WriterOf(stream), ClientOf(call));
    });
  }

 private:
  SessionRegistry& sessions_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakePortService(Gate& gate, SessionRegistry& sessions) {
  return std::make_shared<PortService>(gate, sessions);
}

}  // namespace snapvm::server::rpc
