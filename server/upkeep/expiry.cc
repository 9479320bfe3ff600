#include "server/upkeep/expiry.h"

#include <set>
#include <span>
#include <vector>

#include "server/core/lease.h"
#include "server/records/holds.h"
#include "server/records/session_change.h"
#include "server/records/session_index.h"
#include "server/records/snapshots.h"
#include "snapshot/lineage.h"

namespace snapvm::server {
namespace {

// Their ids go into one event.
constexpr size_t kExpiriesPerCommit = 1000;

// A pull can hold a record for as long as a network takes. Its snapshots wait for the next run.
constexpr std::chrono::seconds kRecordWait(5);

struct DueSnapshot {
  v1::Snapshot info;
  Lease lock;
};

std::string Explain(ExpiryPlan::Cause cause, const v1::Retention& retention) {
  switch (cause) {
    case ExpiryPlan::Cause::kAge:
      return Cat("older than ", FormatDuration(FromProto(retention.expire_after())));
    case ExpiryPlan::Cause::kCount:
      return Cat("beyond the latest ", retention.max_snapshots());
    default:
      return Cat("the oldest in a store over ", FormatSize(retention.max_store_bytes()));
  }
}

// Those that may still go. Nothing can come to depend on a snapshot while it is locked.
StatusOr<std::vector<DueSnapshot>> LockStillDue(Database& db, const std::string& session_id,
                                                std::span<const std::string> ids) {
  std::vector<std::pair<std::string, Lease>> leases;
  for (const std::string& id : ids) {
    StatusOr<Lease> lock = LockSnapshotExclusive(db, id, Clock::now());
    if (lock.ok()) leases.emplace_back(id, *std::move(lock));
  }
  ASSIGN_OR_RETURN(const std::set<std::string> of_images, SnapshotsOfImages(db.catalog()));
  std::vector<DueSnapshot> locked;
  for (auto& [id, lock] : leases) {
    ASSIGN_OR_RETURN(const auto record, db.catalog().Find(snapshot::kSnapshots, id));
    if (!record || of_images.contains(id)) continue;
    ASSIGN_OR_RETURN(const bool wanted, IsWanted(db.catalog(), record->info()));
    ASSIGN_OR_RETURN(const auto source,
                     db.catalog().Find(snapshot::kSessions, record->info().session_id()));
    if (wanted || source.has_value() == session_id.empty()) continue;
    if (source && (source->info().head_snapshot() == id || IsForeign(source->info()))) {
      continue;
    }
    locked.push_back({record->info(), std::move(lock)});
  }
  return locked;
}

// The session's record is locked. Returns whether they have gone.
StatusOr<bool> EraseOnRecord(Database& db, SessionRegistry& sessions, StoredBytes& stored_bytes,
                             const Caller& caller, const std::string& session_id,
                             const std::vector<DueSnapshot>& locked, const std::string& why) {
  if (session_id.empty()) {
    snapshot::Transaction transaction;
    for (const DueSnapshot& each : locked) snapshot::EraseSnapshot(transaction, each.info);
    RETURN_IF_ERROR(db.catalog().Commit(transaction));
    return true;
  }
  ASSIGN_OR_RETURN(const auto hold, FindHold(db.catalog(), session_id));
  ASSIGN_OR_RETURN(const auto session, sessions.Lookup(Caller(), session_id));
  if (hold || session == nullptr || session->id() != session_id) return false;
  const auto edit = [&](SessionChange& change) {
    v1::Event event;
    event.set_caller(caller.name());
    uint64_t first = UINT64_MAX;
    uint64_t last = 0;
    for (const DueSnapshot& each : locked) {
      snapshot::EraseSnapshot(change.transaction(), each.info);
      event.add_expired_snapshots(each.info.id());
      first = std::min(first, each.info.step());
      last = std::max(last, each.info.step());
    }
    change.AddEvent(
        v1::Event::SNAPSHOTS_EXPIRED,
        Cat(locked.size(), " of step",
            first == last ? Cat(" ", first) : Cat("s ", first, " to ", last), ": ", why),
        std::move(event));
    return OkStatus();
  };
  RETURN_IF_ERROR(session->record().Commit(edit, {.allow_removed = true}));
  stored_bytes.Recount(session->record().tenant());
  return true;
}

}  // namespace

Status Expire(Database& db, SessionRegistry& sessions, StoredBytes& stored_bytes,
              const Caller& caller, ExpiryPlan& plan, const storage::Progress& progress) {
  std::map<std::pair<std::string, ExpiryPlan::Cause>, std::vector<std::string>> groups;
  const size_t total = plan.snapshots.size();
  for (const auto& [id, due] : std::exchange(plan.snapshots, {})) {
    groups[{due.session_id, due.cause}].push_back(id);
  }
  for (const auto& [group, ids] : groups) {
    const auto& [session_id, cause] = group;
    for (size_t next = 0; next < ids.size(); next += kExpiriesPerCommit) {
      RETURN_IF_ERROR(progress("Expiring", plan.snapshots.size(), total));
      const auto some =
          std::span(ids).subspan(next, std::min(kExpiriesPerCommit, ids.size() - next));
      const StatusOr<Lease> record_lock = LockRecord(db, session_id, After(kRecordWait));
      if (!record_lock.ok()) break;
      ASSIGN_OR_RETURN(const std::vector<DueSnapshot> locked, LockStillDue(db, session_id, some));
      if (locked.empty()) continue;
      ASSIGN_OR_RETURN(const bool gone,
                       EraseOnRecord(db, sessions, stored_bytes, caller, session_id, locked,
                                     Explain(cause, plan.retention)));
      if (!gone) continue;
      for (const DueSnapshot& each : locked) plan.snapshots[each.info.id()] = {session_id, cause};
    }
  }
  return OkStatus();
}

}  // namespace snapvm::server
