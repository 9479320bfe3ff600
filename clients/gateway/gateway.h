// The HTTP face of a daemon: E2B's API, ours, and previews. It keeps nothing that a restart loses,
// and has no right of its own. docs/gateway.md is its manual.
#pragma once

#include "clients/gateway/preview/visit_counter.h"
#include "clients/gateway/router.h"

namespace snapvm::gateway {

// Safe from any thread.
class Gateway {
 public:
  Gateway(Client daemon, Config config);

  void Handle(Exchange& http);

 private:
  Status Dispatch(Call& call) const;
  Status Route(Call& call, bool guest_only) const;

  Backend backend_;
  Router own_routes_;
  Router guest_routes_;
  mutable preview::VisitCounter visits_;
};

}  // namespace snapvm::gateway
