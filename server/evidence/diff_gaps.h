// What a diff of two snapshots does not show of the history between them.
#pragma once

#include "server/core/caller.h"
#include "server/disk/gaps.h"
#include "server/records/database.h"
#include "server/session/refs.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Adds the gaps on the way from one snapshot to the other, through the forks that the caller sees.
// That of either one's own disk is left to the caller.
Status AddGapsBetween(Database& db, SessionRegistry& sessions, const Caller& caller,
                      const ResolvedRef& before, const ResolvedRef& after, GapList& gaps);

}  // namespace snapvm::server
