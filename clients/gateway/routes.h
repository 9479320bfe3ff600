// The gateway's handlers, by topic.
#pragma once

#include "clients/gateway/hosts.h"
#include "clients/gateway/preview/visit_counter.h"
#include "clients/gateway/router.h"

namespace snapvm::gateway {

// At the gateway's own address.
void AddApiRoutes(Router& router);       // /snapvm.v1.SERVICE/METHOD
void AddSandboxRoutes(Router& router);   // /sandboxes, /snapshots
void AddTemplateRoutes(Router& router);  // /templates

// What E2B serves from inside a sandbox, on these two ports. We serve it at the gateway's own
// address and at those ports' preview addresses, and nothing in the guest listens.
inline constexpr uint16_t kGuestApiPort = 49983;
inline constexpr uint16_t kInterpreterPort = 49999;
void AddGuestRoutes(Router& router);  // /process.Process, /filesystem.Filesystem, /files, /health
void AddInterpreterRoutes(Router& router);  // /execute, /contexts

// Relays a request to any other port. It came to the port's own origin, or else to the gateway's
// with E2b-Sandbox-Id and E2b-Sandbox-Port. The call's `target` is not set.
Status ServePreview(Call& call, preview::VisitCounter& visits, const GuestPort& guest,
                    bool at_own_origin);

}  // namespace snapvm::gateway
