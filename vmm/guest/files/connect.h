// The agent's side of Connect in agent.proto: one TCP connection to a server in the guest.
#pragma once

#include "base/status.h"
#include "vmm/guest/call.h"

namespace snapvm::guest {

// Tries 127.0.0.1, then ::1; PORT_CLOSED if neither listens. Returns when both directions have
// ended. If the call breaks, the server sees a reset and not a clean end.
Status ServeConnect(const v1::Connect& request, Call& call);

}  // namespace snapvm::guest
