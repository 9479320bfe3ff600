// The calls on leases. snapvm/v1/lease.proto says what each does.
#pragma once

#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/core/streams.h"
#include "server/session/lifetimes.h"
#include "server/session/registry.h"
#include "snapvm/v1/lease.pb.h"

namespace snapvm::server {

// Thread-safe.
class LeaseApi {
 public:
  LeaseApi(SessionRegistry& sessions, Lifetimes& lifetimes, const ShutdownFlag& shutdown)
      : sessions_(sessions), lifetimes_(lifetimes), shutdown_(shutdown) {}

  Status Hold(const Caller& caller, const v1::HoldLeaseRequest& in,
              const StreamWriter<v1::HoldLeaseResponse>& write, const ClientCall& client);
  Status Set(const Caller& caller, const v1::SetLeaseRequest& in);

 private:
  SessionRegistry& sessions_;
  Lifetimes& lifetimes_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server
