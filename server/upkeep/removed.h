// Purges removed sessions when their time is up, and erases what a crash or a purge left behind.
#pragma once

#include "base/status.h"
#include "base/time.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "server/session/purge.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Before the first call is served. Works in the background while the lease is held. With a
// `keep_removed` of zero, removed sessions are kept until an admin purges them.
StatusOr<Lease> StartPurging(Database& db, SessionRegistry& sessions, Purger& purger,
                             const ShutdownFlag& shutdown, Duration keep_removed);

}  // namespace snapvm::server
