#include "server/api/leases.h"

#include <thread>

#include "server/records/session_state.h"

namespace snapvm::server {

Status LeaseApi::Hold(const Caller& caller, const v1::HoldLeaseRequest& in,
                      const StreamWriter<v1::HoldLeaseResponse>& write, const ClientCall& client) {
  if (in.lease_id().empty()) return Error(v1::INVALID_REQUEST, "no lease was given");
  ASSIGN_OR_RETURN(const Lease held, lifetimes_.Hold(caller, in.lease_id()));
  RETURN_IF_ERROR(write({}));
  while (!client.cancelled()) {
    RETURN_IF_ERROR(shutdown_.Check());
    std::this_thread::sleep_for(vmm::kCancelCheckInterval);
  }
  return vmm::CallerGone();
}

Status LeaseApi::Set(const Caller& caller, const v1::SetLeaseRequest& in) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  RETURN_IF_ERROR(CheckNotThrowAway(session->Describe()));
  ASSIGN_OR_RETURN(const Lease held, lifetimes_.Hold(caller, in.lease_id()));
  return session->record().Commit([&](SessionChange& change) {
    Lifetimes::Assign(change, caller, in.lease_id());
    return OkStatus();
  });
}

}  // namespace snapvm::server
