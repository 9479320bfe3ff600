#include <optional>
#include <set>

#include "server/records/database.h"
#include "server/records/holds.h"
#include "server/records/roots.h"
#include "server/records/session_index.h"
#include "server/upkeep/expiry.h"
#include "snapshot/lineage.h"
#include "snapshot/tracer.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxDue = 100'000;
constexpr uint64_t kMeasuringMemoryBytes = 64 * kMiB;

class Planner {
 public:
  Planner(storage::Store& store, const v1::Retention& retention, const storage::Progress& progress)
      : store_(store),
        view_(store.View()),
        records_(*view_),
        progress_(progress),
        too_large_(retention.max_store_bytes() > 0 &&
                   ObjectBytes(store) > retention.max_store_bytes()),
        plan_{.retention = retention} {}

  StatusOr<ExpiryPlan> Run() && {
    ASSIGN_OR_RETURN(of_images_, SnapshotsOfImages(records_));
    RETURN_IF_ERROR(FindAbandoned());
    const v1::Retention& retention = plan_.retention;
    if (too_large_ || retention.max_snapshots() > 0 || MaxAge() > Duration::zero()) {
      RETURN_IF_ERROR(
          records_.Scan(snapshot::kSessions, "", "",
                        [&](std::string_view, const records::Session& session) -> StatusOr<bool> {
                          RETURN_IF_ERROR(PlanSession(session.info()));
                          return true;
                        }));
    }
    if (too_large_) RETURN_IF_ERROR(FitSize());
    return std::move(plan_);
  }

 private:
  using Cause = ExpiryPlan::Cause;

  Duration MaxAge() const { return FromProto(plan_.retention.expire_after()); }

  void Add(const std::string& id, const std::string& session_id, Cause cause) {
    if (plan_.snapshots.size() < kMaxDue) {
      plan_.snapshots[id] = {session_id, cause};
    } else {
      plan_.more_due = true;
    }
  }

  StatusOr<bool> MayGo(const v1::Snapshot& info) const {
    ASSIGN_OR_RETURN(const bool wanted, IsWanted(records_, info));
    return !wanted && !of_images_.contains(info.id());
  }

  Status FindAbandoned() {
    const auto visit = [&](std::string_view, const records::Snapshot& record) -> StatusOr<bool> {
      RETURN_IF_ERROR(progress_("Planning", 0, 0));
      const v1::Snapshot& info = record.info();
      ASSIGN_OR_RETURN(const auto session, records_.Find(snapshot::kSessions, info.session_id()));
      if (session) return true;
      ASSIGN_OR_RETURN(const bool may_go, MayGo(info));
      if (may_go) Add(info.id(), "", Cause::kAbandoned);
      return true;
    };
    return records_.Scan(snapshot::kSnapshots, "", "", visit);
  }

  // Oldest first.
  Status ForEachAutomatic(const std::string& session_id,
                          const std::function<Status(const v1::Snapshot&)>& visit) const {
    return records_.Scan(snapshot::kSessionSnapshots, snapshot::Key(session_id, ""), "",
                         [&](std::string_view, const records::Link& link) -> StatusOr<bool> {
                           ASSIGN_OR_RETURN(const auto record,
                                            records_.Find(snapshot::kSnapshots, link.id()));
                           if (record && !record->info().kept()) {
                             RETURN_IF_ERROR(visit(record->info()));
                           }
                           RETURN_IF_ERROR(progress_("Planning", 0, 0));
                           return true;
                         });
  }

  Status PlanSession(const v1::Session& session) {
    ASSIGN_OR_RETURN(const auto hold, FindHold(records_, session.id()));
    if (hold || IsForeign(session)) return OkStatus();
    const uint64_t max_count = plan_.retention.max_snapshots();
    uint64_t later = 0;
    if (max_count > 0) {
      RETURN_IF_ERROR(ForEachAutomatic(session.id(), [&](const v1::Snapshot&) {
        ++later;
        return OkStatus();
      }));
    }
    return ForEachAutomatic(session.id(), [&](const v1::Snapshot& info) -> Status {
      const bool too_many = max_count > 0 && --later >= max_count;
      ASSIGN_OR_RETURN(const bool may_go, MayGo(info));
      if (!may_go || info.id() == session.head_snapshot()) return OkStatus();
      if (MaxAge() > Duration::zero() && Between(info.create_time(), now_) >= MaxAge()) {
        Add(info.id(), session.id(), Cause::kAge);
      } else if (too_many) {
        Add(info.id(), session.id(), Cause::kCount);
      } else if (too_large_) {
        oldest_.insert(snapshot::TimeKey(info));
        if (oldest_.size() > kMaxDue) {
          oldest_.erase(std::prev(oldest_.end()));
          oldest_are_all_ = false;
        }
      }
      return OkStatus();
    });
  }

  // Snapshots share pages, so none has a size of its own. This adds up all that stays in any case,
  // and then what each snapshot adds to that, from the newest until one does not fit.
  Status FitSize() {
    const storage::StoreStats stats = store_.Stats();
    const uint64_t objects = stats.pages + stats.nodes;
    storage::Marks counted(2 * objects, kMeasuringMemoryBytes);  // A key and a slot for each.
    uint64_t reached = 0;
    uint64_t total_bytes = 0;
    const auto count = [&](const storage::ObjectId& id) -> Status {
      ASSIGN_OR_RETURN(const std::vector<storage::StoredPart> parts, store_.upkeep().Locate(id));
      for (const storage::StoredPart& part : parts) {
        if (counted.Add(part.name)) total_bytes += part.bytes;
      }
      return progress_("Measuring", std::min(++reached, objects), objects);
    };
    snapshot::Tracer tracer(store_, snapshot::Tracer::Pages::kTrust, kMeasuringMemoryBytes, count);
    const auto id_in = [](std::string_view key) { return key.substr(key.find('/') + 1); };
    std::set<std::string_view> undecided;
    for (const std::string& key : oldest_) undecided.insert(id_in(key));
    RETURN_IF_ERROR(ForEachRoot(
        records_,
        [&](const std::string& id) {
          return plan_.snapshots.contains(id) || undecided.contains(id);
        },
        [&](const snapshot::Roots& roots) {
          RETURN_IF_ERROR(tracer.Trace(roots));
          return progress_("", 0, 0);
        }));

    const uint64_t max_bytes = plan_.retention.max_store_bytes();
    if (total_bytes > max_bytes) (oldest_are_all_ ? plan_.over_limit : plan_.more_due) = true;
    for (auto key = oldest_.rbegin(); key != oldest_.rend(); ++key) {
      ASSIGN_OR_RETURN(const records::Snapshot record,
                       records_.Get(snapshot::kSnapshots, id_in(*key)));
      if (total_bytes <= max_bytes) RETURN_IF_ERROR(tracer.Trace(snapshot::RootsOf(record)));
      if (total_bytes > max_bytes)
        Add(record.info().id(), record.info().session_id(), Cause::kSize);
    }
    return OkStatus();
  }

  storage::Store& store_;
  const std::unique_ptr<storage::RecordReader> view_;
  const snapshot::Records records_;
  const storage::Progress& progress_;
  const bool too_large_;
  const google::protobuf::Timestamp now_ = TimestampNow();
  ExpiryPlan plan_;
  std::set<std::string> of_images_;
  std::set<std::string> oldest_;  // The time keys of those that may go for the sake of size.
  bool oldest_are_all_ = true;
};

}  // namespace

uint64_t ObjectBytes(const storage::Store& store) {
  const storage::StoreStats stats = store.Stats();
  return stats.page_bytes + stats.index_bytes;
}

StatusOr<ExpiryPlan> PlanExpiry(Database& db, const v1::Retention& retention,
                                const storage::Progress& progress) {
  return Planner(db.store(), retention, progress).Run();
}

StatusOr<bool> IsWanted(const snapshot::Records& records, const v1::Snapshot& snapshot) {
  if (snapshot.kept()) return true;
  ASSIGN_OR_RETURN(const auto referrers, LinkedIds(records, kReferrers, snapshot.id(), 1));
  return !referrers.empty();
}

}  // namespace snapvm::server
