#include "server/upkeep/collection.h"

#include "base/log.h"
#include "server/records/maintenance_lock.h"
#include "server/records/roots.h"
#include "server/records/session_index.h"
#include "server/session/purge.h"

namespace snapvm::server {
namespace {

constexpr int kMaxListedSessions = 1000;
constexpr int64_t kMaxAgeSeconds = int64_t{3650} * 24 * 3600;

Status DescribeExpiry(Context& context, const ExpiryPlan& plan, v1::Collection& result) {
  result.set_more_due(plan.more_due);
  result.set_over_limit(plan.over_limit);
  std::map<std::string, uint64_t> by_session;
  for (const auto& [id, due] : plan.snapshots) ++by_session[due.session_id];
  result.set_abandoned_snapshots(by_session[""]);
  by_session.erase("");
  result.set_expired_snapshots(plan.snapshots.size() - result.abandoned_snapshots());
  for (const auto& [id, count] : by_session) {
    if (result.sessions_size() == kMaxListedSessions) break;
    ASSIGN_OR_RETURN(const auto session, context.catalog.Find(snapshot::kSessions, id));
    v1::Collection::Expired& expired = *result.add_sessions();
    expired.set_session_id(id);
    if (session) expired.set_session_name(session->info().name());
    expired.set_snapshots(count);
  }
  return OkStatus();
}

StatusOr<storage::Garbage> ExpireAndDelete(Sessions& sessions, const Caller& caller, bool dry_run,
                                           ExpiryPlan& plan, const storage::Progress& progress) {
  bool expired = false;
  snapshot::Collection collection{.progress = progress, .dry_run = dry_run};
  collection.roots = [&](const snapshot::Records& records, const snapshot::RootSink& sink) {
    const auto due = [&](const std::string& id) { return !expired && plan.snapshots.contains(id); };
    return ForEachRoot(records, due, sink);
  };
  if (!plan.snapshots.empty()) {
    collection.remove_records = [&] {
      expired = true;
      return Expire(sessions, caller, plan, progress);
    };
  }
  return snapshot::Collect(sessions.context().volumes, collection);
}

// Erases what is left of each purged session first. One that a call still uses is not among them.
StatusOr<std::vector<std::string>> DueScrubs(Context& context) {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(context.catalog.Scan(kScrubs, "", "", [&](std::string_view id, const auto&) {
    if (FinishErasure(context, std::string(id)).ok()) ids.emplace_back(id);
    return true;
  }));
  return ids;
}

// Returns how much waste is left. If `scrubs` cannot be done now, they stay for the next run.
StatusOr<uint64_t> ShrinkAndScrub(Context& context, bool thorough,
                                  const std::vector<std::string>& scrubs,
                                  const storage::Progress& progress) {
  storage::Upkeep& upkeep = context.volumes.store().upkeep();
  StatusOr<uint64_t> waste_bytes = upkeep.Shrink(thorough || !scrubs.empty(), progress);
  if (!thorough && ReasonOf(waste_bytes.status()) == v1::SESSION_BUSY) {
    Log(LogLevel::kWarning,
        "what was purged waits for the next collection: ", waste_bytes.status().message());
    return upkeep.Shrink(/*thorough=*/false, progress);
  }
  if (!waste_bytes.ok() || scrubs.empty()) return waste_bytes;
  snapshot::Transaction transaction;
  for (const std::string& id : scrubs) transaction.Erase(kScrubs, id);
  RETURN_IF_ERROR(context.catalog.Commit(transaction));
  return waste_bytes;
}

Status ExplainRefusal(const Status& status) {
  if (ReasonOf(status) != v1::STORE_DAMAGED) return status;
  return Error(v1::STORE_DAMAGED, Cat(status.message(), "; the collection has stopped, and ",
                                      "'snapctl fsck --read-data' names what is affected"));
}

}  // namespace

StatusOr<v1::Collection> CollectGarbage(Sessions& sessions, const Caller& caller,
                                        const v1::CollectGarbageRequest& request,
                                        const storage::Progress& progress) {
  Context& context = sessions.context();
  storage::Store& store = context.volumes.store();
  ASSIGN_OR_RETURN(const Lease sole, AwaitTurn(context, "collection", progress));
  v1::Collection result;
  result.set_dry_run(request.dry_run());
  *result.mutable_retention() = request.retention();
  result.set_disk_bytes_before(store.Stats().disk_bytes);

  ASSIGN_OR_RETURN(const std::vector<std::string> scrubs,
                   request.dry_run() ? std::vector<std::string>() : DueScrubs(context));
  StatusOr<ExpiryPlan> plan = PlanExpiry(context, request.retention(), progress);
  RETURN_IF_ERROR(ExplainRefusal(plan.status()));
  const StatusOr<storage::Garbage> garbage =
      ExpireAndDelete(sessions, caller, request.dry_run(), *plan, progress);
  RETURN_IF_ERROR(ExplainRefusal(garbage.status()));
  if (!request.dry_run()) {
    const StatusOr<uint64_t> waste_bytes =
        ShrinkAndScrub(context, request.thorough(), scrubs, progress);
    RETURN_IF_ERROR(ExplainRefusal(waste_bytes.status()));
    result.set_waste_bytes(*waste_bytes);
  }

  RETURN_IF_ERROR(DescribeExpiry(context, *plan, result));
  result.set_deleted_objects(garbage->objects);
  result.set_deleted_bytes(garbage->bytes);
  result.set_disk_bytes_after(store.Stats().disk_bytes);
  if (request.dry_run()) return result;
  context.stored_bytes.NoteCollection();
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
