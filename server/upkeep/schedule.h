// Collections that nobody has asked for.
#pragma once

#include "server/session/registry.h"

namespace snapvm::server {

// Collects by the context's retention while the lease is held: at each `interval` if something may
// have become garbage, and sooner if the store outgrows its size. With zero, never.
Lease ScheduleCollections(Sessions& sessions, Duration interval);

}  // namespace snapvm::server
