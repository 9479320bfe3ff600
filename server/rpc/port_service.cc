#include <thread>

#include "server/rpc/handlers.h"
#include "server/rpc/stalled_client.h"
#include "snapvm/v1/port.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

using Connection = grpc::ServerReaderWriter<v1::ConnectResponse, v1::ConnectRequest>;

void CarryToGuest(Call* call, Connection* connection, vmm::AgentCall& guest) {
  agent::Input input;
  for (v1::ConnectRequest message; connection->Read(&message);) {
    input.set_data(std::move(*message.mutable_data()));
    if (input.data().size() > kMaxDataBytes) return guest.Close();
    if (!guest.Send(input, kNoDeadline).ok()) return;
  }
  if (!call->IsCancelled()) guest.Send(vmm::FinishInput(), kNoDeadline).IgnoreError();
}

Status CarryToClient(Call* call, Connection* connection, vmm::AgentCall& guest) {
  while (true) {
    ASSIGN_OR_RETURN(agent::Reply reply, guest.Receive(kNoDeadline, CancelledFn(call)));
    v1::ConnectResponse response;
    if (!reply.data().empty()) {
      response.set_data(std::move(*reply.mutable_data()));
      RETURN_IF_ERROR(Send(connection, response));
    }
    if (reply.end_of_data()) {
      response.set_end(true);
      RETURN_IF_ERROR(Send(connection, response));
    }
    if (reply.done()) return OkStatus();
  }
}

class PortService final : public v1::PortService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status Connect(Call* call, Connection* connection) override {
    return Handle(call, connection, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto start, ReadStart<v1::ConnectRequest>(connection));
      if (start.port() < 1 || start.port() > 65535) {
        return Error(v1::INVALID_REQUEST, Cat(start.port(), " is not a port; give 1 to 65535"));
      }
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, start.session()));
      ASSIGN_OR_RETURN(const Session::Use use, session->Wake());
      agent::Request request;
      request.mutable_connect()->set_port(start.port());
      ASSIGN_OR_RETURN(vmm::AgentCall guest, use.guest->StartCall(request));
      RETURN_IF_ERROR(guest.Receive(After(kMaxWait), CancelledFn(call)).status());
      v1::ConnectResponse connected;
      connected.set_connected(true);
      RETURN_IF_ERROR(Send(connection, connected));

      ASSIGN_OR_RETURN(const std::jthread canceller, CancelIfItOutlasts(call, *use.guest));
      ASSIGN_OR_RETURN(const std::jthread inbound,
                       StartThread("port", [&] { CarryToGuest(call, connection, guest); }));
      const Status status = CarryToClient(call, connection, guest);
      guest.Close();
      // Nothing else wakes a thread that is reading from the client.
      if (!status.ok()) call->TryCancel();
      return status;
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakePortService(Sessions& sessions) {
  return std::make_unique<PortService>(sessions);
}

}  // namespace snapvm::server::rpc
