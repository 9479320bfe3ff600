// Locking, keeping and removing snapshots that are on record.
#pragma once

#include <string>

#include "server/core/lease.h"
#include "server/records/database.h"
#include "server/records/request.h"

namespace snapvm::server {

// A snapshot that cannot be removed while this is held.
struct LockedSnapshot {
  records::Snapshot record;
  Lease lock;

  const v1::Snapshot& info() const { return record.info(); }
};

// SNAPSHOT_NOT_FOUND if it has been removed.
StatusOr<LockedSnapshot> LockSnapshot(Database& db, const std::string& id);

// Marks a snapshot as kept and gives it `name`, which is empty or reserved.
StatusOr<v1::Snapshot> KeepSnapshot(Database& db, const LockedSnapshot& snapshot,
                                    const std::string& name, const Request& request);

// Frees a snapshot's names and no longer marks it as kept. It stays, as a part of its session's
// record.
Status ReleaseSnapshot(Database& db, const LockedSnapshot& snapshot, const Request& request);

// For removing a snapshot. SNAPSHOT_IN_USE if it is still locked at the deadline, which must be
// near: those who have it locked may be waiting for anything.
StatusOr<Lease> LockSnapshotExclusive(Database& db, const std::string& id, Deadline deadline);

// Sets `disk_unsynced` from the step's snapshot, if that is still there. The first release did not
// store the field.
Status MarkIfUnsynced(const snapshot::Catalog& catalog, v1::Step& step);

}  // namespace snapvm::server
