// Placing and releasing audit holds. records/holds.h finds them.
#pragma once

#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "snapvm/v1/hold.pb.h"

namespace snapvm::server {

StatusOr<v1::Hold> PlaceHold(Database& db, SessionRegistry& sessions, const Caller& caller,
                             const v1::PlaceHoldRequest& request);

// Returns whether there was such a hold.
StatusOr<bool> ReleaseHold(Database& db, SessionRegistry& sessions, const Caller& caller,
                           const v1::ReleaseHoldRequest& request);

Status ListHolds(Database& db, const v1::ListHoldsRequest& in, v1::ListHoldsResponse& out);

}  // namespace snapvm::server
