// Holding, keeping and removing snapshots that are on record.
#pragma once

#include <string>

#include "server/core/context.h"
#include "server/records/request.h"

namespace snapvm::server {

// A snapshot that cannot be removed while this is held.
struct PinnedSnapshot {
  records::Snapshot record;
  Lease pin;

  const v1::Snapshot& info() const { return record.info(); }
};

// SNAPSHOT_NOT_FOUND if it has been removed.
StatusOr<PinnedSnapshot> PinSnapshot(Context& context, const std::string& id);

// Marks a snapshot as kept and gives it `name`, which is empty or claimed.
StatusOr<v1::Snapshot> KeepSnapshot(Context& context, const PinnedSnapshot& snapshot,
                                    const std::string& name, const Request& request);

// Frees a snapshot's names and no longer marks it as kept. It stays, as a part of its session's
// record.
Status ReleaseSnapshot(Context& context, const PinnedSnapshot& snapshot, const Request& request);

// Keeps everyone from pinning a snapshot, so that it can be removed. SNAPSHOT_IN_USE if it is still
// pinned at the deadline.
StatusOr<Lease> SeizeSnapshot(Context& context, const std::string& id, Deadline deadline);

}  // namespace snapvm::server
