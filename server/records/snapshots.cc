#include "server/records/snapshots.h"

#include "server/core/locks.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

constexpr int kMaxNames = 64;

StatusOr<records::Snapshot> Load(Database& db, const std::string& id) {
  ASSIGN_OR_RETURN(std::optional<records::Snapshot> record,
                   db.catalog().Find(snapshot::kSnapshots, id));
  if (!record)
    return Error(
        v1::SNAPSHOT_NOT_FOUND,
        Cat("snapshot ", id, " has been removed or has expired; its session's log says which"));
  return *std::move(record);
}

Status Busy(const std::string& id) {
  return Error(v1::SNAPSHOT_IN_USE, Cat("another call is using snapshot ", id, "; try again"));
}

}  // namespace

StatusOr<LockedSnapshot> LockSnapshot(Database& db, const std::string& id) {
  std::optional<Lease> lock = db.locks().LockShared({LockKind::kSnapshot, id}, After(kMaxWait));
  if (!lock) return Busy(id);
  ASSIGN_OR_RETURN(records::Snapshot record, Load(db, id));
  return LockedSnapshot{std::move(record), *std::move(lock)};
}

StatusOr<v1::Snapshot> KeepSnapshot(Database& db, const LockedSnapshot& snapshot,
                                    const std::string& name, const Request& request) {
  // Several sessions may stand on it, and each may be naming it.
  const std::string& id = snapshot.info().id();
  const std::optional<Lease> edit =
      db.locks().LockExclusive({LockKind::kSnapshotNames, id}, After(kMaxWait));
  if (!edit) return Busy(id);
  ASSIGN_OR_RETURN(records::Snapshot record, Load(db, id));
  v1::Snapshot& info = *record.mutable_info();
  info.set_kept(true);
  if (!name.empty()) info.add_names(name);
  if (info.names_size() > kMaxNames) {
    return Error(v1::LIMIT_EXCEEDED, Cat("snapshot ", id, " has ", kMaxNames, " names already"));
  }
  snapshot::Transaction transaction;
  snapshot::PutSnapshot(transaction, record);
  request.Record(transaction, Made(id));
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  return info;
}

Status ReleaseSnapshot(Database& db, const LockedSnapshot& snapshot, const Request& request) {
  const std::string& id = snapshot.info().id();
  const std::optional<Lease> edit =
      db.locks().LockExclusive({LockKind::kSnapshotNames, id}, After(kMaxWait));
  if (!edit) return Busy(id);
  ASSIGN_OR_RETURN(records::Snapshot record, Load(db, id));
  snapshot::Transaction transaction;
  snapshot::EraseSnapshot(transaction, record.info());
  record.mutable_info()->clear_kept();
  record.mutable_info()->clear_names();
  snapshot::PutSnapshot(transaction, record);
  request.Record(transaction);
  return db.catalog().Commit(transaction);
}

StatusOr<Lease> LockSnapshotExclusive(Database& db, const std::string& id, Deadline deadline) {
  std::optional<Lease> lock = db.locks().LockExclusive({LockKind::kSnapshot, id}, deadline);
  if (!lock) return Busy(id);
  return *std::move(lock);
}

Status MarkIfUnsynced(const snapshot::Catalog& catalog, v1::Step& step) {
  if (step.disk_unsynced() || step.snapshot().empty()) return OkStatus();
  ASSIGN_OR_RETURN(const auto record, catalog.Find(snapshot::kSnapshots, step.snapshot()));
  step.set_disk_unsynced(record && !record->info().disk_synced());
  return OkStatus();
}

}  // namespace snapvm::server
