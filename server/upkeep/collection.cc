#include "server/upkeep/collection.h"

#include "base/log.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/maintenance_lock.h"
#include "server/records/roots.h"
#include "server/session/approvals.h"
#include "server/upkeep/expiry.h"

namespace snapvm::server {
namespace {

constexpr int kMaxListedSessions = 1000;
constexpr int64_t kMaxAgeSeconds = int64_t{3650} * 24 * 3600;

Status DescribeExpiry(Database& db, const ExpiryPlan& plan, v1::Collection& result) {
  result.set_more_due(plan.more_due);
  result.set_over_limit(plan.over_limit);
  std::map<std::string, uint64_t> by_session;
  for (const auto& [id, due] : plan.snapshots) ++by_session[due.session_id];
  result.set_abandoned_snapshots(by_session[""]);
  by_session.erase("");
  result.set_expired_snapshots(plan.snapshots.size() - result.abandoned_snapshots());
  for (const auto& [id, count] : by_session) {
    if (result.sessions_size() == kMaxListedSessions) break;
    ASSIGN_OR_RETURN(const auto session, db.catalog().Find(snapshot::kSessions, id));
    v1::Collection::Expired& expired = *result.add_sessions();
    expired.set_session_id(id);
    if (session) expired.set_session_name(session->info().name());
    expired.set_snapshots(count);
  }
  return OkStatus();
}

StatusOr<storage::Garbage> ExpireAndDelete(Database& db, SessionRegistry& sessions,
                                           StoredBytes& stored_bytes, const Caller& caller,
                                           bool dry_run, ExpiryPlan& plan,
                                           const storage::Progress& progress) {
  bool expired = false;
  snapshot::Collection collection{.progress = progress, .dry_run = dry_run};
  collection.roots = [&](const snapshot::Records& records, const snapshot::RootSink& sink) {
    const auto due = [&](const std::string& id) { return !expired && plan.snapshots.contains(id); };
    return ForEachRoot(records, due, sink);
  };
  if (!plan.snapshots.empty()) {
    collection.remove_records = [&] {
      expired = true;
      return Expire(db, sessions, stored_bytes, caller, plan, progress);
    };
  }
  return snapshot::Collect(db.volumes(), collection);
}

// Erases what is left of each purged session first. One that a call still uses is not among them.
StatusOr<std::vector<std::string>> DueScrubs(Database& db, Purger& purger) {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(db.catalog().Scan(kScrubs, "", "", [&](std::string_view id, const auto&) {
    if (purger.FinishErasure(std::string(id)).ok()) ids.emplace_back(id);
    return true;
  }));
  return ids;
}

// Returns how much waste is left. If `scrubs` cannot be done now, they stay for the next run.
StatusOr<uint64_t> ShrinkAndScrub(Database& db, bool thorough,
                                  const std::vector<std::string>& scrubs,
                                  const storage::Progress& progress) {
  storage::Upkeep& upkeep = db.store().upkeep();
  StatusOr<uint64_t> waste_bytes = upkeep.Shrink(thorough || !scrubs.empty(), progress);
  if (!thorough && ReasonOf(waste_bytes.status()) == v1::SESSION_BUSY) {
    Log(LogLevel::kWarning,
        "what was purged waits for the next collection: ", waste_bytes.status().message());
    return upkeep.Shrink(/*thorough=*/false, progress);
  }
  if (!waste_bytes.ok() || scrubs.empty()) return waste_bytes;
  snapshot::Transaction transaction;
  for (const std::string& id : scrubs) transaction.Erase(kScrubs, id);
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  return waste_bytes;
}

Status ExplainRefusal(const Status& status) {
  if (ReasonOf(status) != v1::STORE_DAMAGED) return status;
  return Error(v1::STORE_DAMAGED, Cat(status.message(), "; the collection has stopped, and ",
                                      "'snapctl fsck --read-data' names what is affected"));
}

}  // namespace

StatusOr<v1::Collection> GarbageCollector::Collect(const Caller& caller,
                                                   v1::CollectGarbageRequest request,
                                                   const storage::Progress& progress) {
  ASSIGN_OR_RETURN(*request.mutable_retention(),
                   CompleteRetention(request.retention(), retention_));
  storage::Store& store = db_.store();
  ASSIGN_OR_RETURN(const Lease lock, LockMaintenance(db_, LockKind::kCollection, progress));
  v1::Collection result;
  result.set_dry_run(request.dry_run());
  *result.mutable_retention() = request.retention();
  result.set_disk_bytes_before(store.Stats().disk_bytes);

  ASSIGN_OR_RETURN(const std::vector<std::string> scrubs,
                   request.dry_run() ? std::vector<std::string>() : DueScrubs(db_, purger_));
  StatusOr<ExpiryPlan> plan = PlanExpiry(db_, request.retention(), progress);
  RETURN_IF_ERROR(ExplainRefusal(plan.status()));
  const StatusOr<storage::Garbage> garbage =
      ExpireAndDelete(db_, sessions_, stored_bytes_, caller, request.dry_run(), *plan, progress);
  RETURN_IF_ERROR(ExplainRefusal(garbage.status()));
  if (!request.dry_run()) {
    const StatusOr<uint64_t> waste_bytes =
        ShrinkAndScrub(db_, request.thorough(), scrubs, progress);
    RETURN_IF_ERROR(ExplainRefusal(waste_bytes.status()));
    result.set_waste_bytes(*waste_bytes);
  }

  RETURN_IF_ERROR(DescribeExpiry(db_, *plan, result));
  result.set_deleted_objects(garbage->objects);
  result.set_deleted_bytes(garbage->bytes);
  result.set_disk_bytes_after(store.Stats().disk_bytes);
  if (request.dry_run()) return result;
  stored_bytes_.NoteCollection();
  Log(LogLevel::kInfo, "collected: ", plan->snapshots.size(), " snapshots and ",
      FormatSize(garbage->bytes), " of pages went, and the store's files take ",
      FormatSize(result.disk_bytes_after()));
  if (plan->over_limit) {
    Log(LogLevel::kWarning, "what must be kept is more than the store's limit of ",
        FormatSize(request.retention().max_store_bytes()));
  }
  return result;
}

StatusOr<v1::Retention> CompleteRetention(const v1::Retention& given, v1::Retention usual) {
  const google::protobuf::Duration& age = given.expire_after();
  if (age.seconds() < 0 || age.nanos() < 0 || age.seconds() > kMaxAgeSeconds) {
    return Error(v1::LIMIT_EXCEEDED,
                 "the age at which snapshots expire must be from 0 to 10 years");
  }
  // A merge would add to a time rather than replace it.
  if (given.has_expire_after()) usual.clear_expire_after();
  usual.MergeFrom(given);
  return usual;
}

}  // namespace snapvm::server
