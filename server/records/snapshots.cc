#include "server/records/snapshots.h"

#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

constexpr int kMaxNames = 64;

std::string PinKey(const std::string& id) { return Cat("snapshot/", id); }

StatusOr<records::Snapshot> Load(Context& context, const std::string& id) {
  ASSIGN_OR_RETURN(std::optional<records::Snapshot> record,
                   context.catalog.Find(snapshot::kSnapshots, id));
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

StatusOr<PinnedSnapshot> PinSnapshot(Context& context, const std::string& id) {
  std::optional<Lease> pin = context.claims.Shared(PinKey(id), After(kMaxWait));
  if (!pin) return Busy(id);
  ASSIGN_OR_RETURN(records::Snapshot record, Load(context, id));
  return PinnedSnapshot{std::move(record), *std::move(pin)};
}

StatusOr<v1::Snapshot> KeepSnapshot(Context& context, const PinnedSnapshot& snapshot,
                                    const std::string& name, const Request& request) {
  // Several sessions may stand on it, and each may be naming it.
  const std::string& id = snapshot.info().id();
  const std::optional<Lease> edit = context.claims.Exclusive(Cat("edit/", id), After(kMaxWait));
  if (!edit) return Busy(id);
  ASSIGN_OR_RETURN(records::Snapshot record, Load(context, id));
  v1::Snapshot& info = *record.mutable_info();
  info.set_kept(true);
  if (!name.empty()) info.add_names(name);
  if (info.names_size() > kMaxNames) {
    return Error(v1::LIMIT_EXCEEDED, Cat("snapshot ", id, " has ", kMaxNames, " names already"));
  }
  snapshot::Transaction transaction;
  snapshot::PutSnapshot(transaction, record);
  request.Record(transaction, Made(id));
  RETURN_IF_ERROR(context.catalog.Commit(transaction));
  return info;
}

Status ReleaseSnapshot(Context& context, const PinnedSnapshot& snapshot, const Request& request) {
  const std::string& id = snapshot.info().id();
  const std::optional<Lease> edit = context.claims.Exclusive(Cat("edit/", id), After(kMaxWait));
  if (!edit) return Busy(id);
  ASSIGN_OR_RETURN(records::Snapshot record, Load(context, id));
  snapshot::Transaction transaction;
  snapshot::EraseSnapshot(transaction, record.info());
  record.mutable_info()->clear_kept();
  record.mutable_info()->clear_names();
  snapshot::PutSnapshot(transaction, record);
  request.Record(transaction);
  return context.catalog.Commit(transaction);
}

StatusOr<Lease> SeizeSnapshot(Context& context, const std::string& id, Deadline deadline) {
  std::optional<Lease> sole = context.claims.Exclusive(PinKey(id), deadline);
  if (!sole) return Busy(id);
  return *std::move(sole);
}

}  // namespace snapvm::server
