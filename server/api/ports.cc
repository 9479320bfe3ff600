#include "server/api/ports.h"

#include <thread>
#include <utility>

#include "server/access/scope.h"
#include "server/api/stalled_client.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/session/guest_slot.h"

namespace snapvm::server {
namespace {

void CarryToGuest(const ClientCall& client, const StreamReader<v1::ConnectRequest>& read,
                  vmm::AgentCall& guest) {
  agent::Input input;
  for (v1::ConnectRequest message; read(message);) {
    input.set_data(std::move(*message.mutable_data()));
    if (input.data().size() > kMaxDataBytes) return guest.Close();
    if (!guest.Send(input, kNoDeadline).ok()) return;
  }
  if (!client.cancelled()) guest.Send(vmm::FinishInput(), kNoDeadline).IgnoreError();
}

Status CarryToClient(const ClientCall& client, const StreamWriter<v1::ConnectResponse>& write,
                     vmm::AgentCall& guest) {
  while (true) {
    ASSIGN_OR_RETURN(agent::Reply reply, guest.Receive(kNoDeadline, client.cancelled));
    v1::ConnectResponse response;
    if (!reply.data().empty()) {
      response.set_data(std::move(*reply.mutable_data()));
      RETURN_IF_ERROR(write(response));
    }
    if (reply.end_of_data()) {
      response.set_end(true);
      RETURN_IF_ERROR(write(response));
    }
    if (reply.done()) return OkStatus();
  }
}

}  // namespace

Status ConnectToPort(SessionRegistry& sessions, const Caller& caller,
                     const StreamReader<v1::ConnectRequest>& read,
                     const StreamWriter<v1::ConnectResponse>& write, const ClientCall& client) {
  ASSIGN_OR_RETURN(const auto start, ReadStart(read));
  if (start.port() < 1 || start.port() > 65535) {
    return Error(v1::INVALID_REQUEST, Cat(start.port(), " is not a port; give 1 to 65535"));
  }
  ASSIGN_OR_RETURN(const Caller admitted, AdmitRequest(caller, start));
  ASSIGN_OR_RETURN(const auto session, sessions.Find(admitted, start.session()));
  ASSIGN_OR_RETURN(const GuestHandle handle, session->lifecycle().Wake());
  agent::Request request;
  request.mutable_connect()->set_port(start.port());
  ASSIGN_OR_RETURN(vmm::AgentCall guest, handle.guest->StartCall(request));
  RETURN_IF_ERROR(guest.Receive(After(kMaxWait), client.cancelled).status());
  v1::ConnectResponse connected;
  connected.set_connected(true);
  RETURN_IF_ERROR(write(connected));

  ASSIGN_OR_RETURN(const std::jthread canceller, CancelIfItOutlasts(client, *handle.guest));
  ASSIGN_OR_RETURN(const std::jthread inbound,
                   StartThread("port", [&] { CarryToGuest(client, read, guest); }));
  const Status status = CarryToClient(client, write, guest);
  guest.Close();
  // Nothing else wakes a thread that is reading from the client.
  if (!status.ok()) client.cancel();
  return status;
}

}  // namespace snapvm::server
