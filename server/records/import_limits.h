// The limits on what is imported or pulled.
#pragma once

#include "audit/entry.h"
#include "server/records/tables.h"

namespace snapvm::server {

// BUNDLE_INVALID unless all in `sealed` is within the limits that this daemon sets for its own
// sessions, on which the rest of the daemon relies.
Status CheckAdmissible(const audit::SealedEntry& sealed);

// The same for a snapshot by itself, with no particular reason.
Status CheckAdmissible(const records::Snapshot& snapshot);

}  // namespace snapvm::server
