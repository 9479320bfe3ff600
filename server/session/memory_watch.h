// Pausing sessions so that the host does not run out of memory.
#pragma once

#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/machine/capacity.h"
#include "server/session/registry.h"

namespace snapvm::server {

// While the lease is held, idle sessions pause to let others start, and sessions pause when running
// guests have grown into the memory that the host should keep free. They wake when they are used.
Lease WatchMemory(SessionRegistry& sessions, Capacity& capacity, const ShutdownFlag& shutdown);

}  // namespace snapvm::server
