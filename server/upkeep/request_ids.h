// Forgetting the request ids of calls that nobody will retry any more.
#pragma once

#include "server/core/lease.h"
#include "server/records/database.h"

namespace snapvm::server {

// While the result is held, erases those that are older than `lifetime`, unless that is 0.
Lease ExpireRequestIds(Database& db, Duration lifetime);

}  // namespace snapvm::server
