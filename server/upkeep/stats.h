// What the store holds, and what that would have cost as full copies.
#pragma once

#include "server/records/database.h"
#include "server/session/registry.h"
#include "snapvm/v1/daemon.pb.h"

namespace snapvm::server {

// Reads every session's, snapshot's and image's record, but no pages.
StatusOr<v1::Stats> MeasureStore(Database& db, SessionRegistry& sessions);

}  // namespace snapvm::server
