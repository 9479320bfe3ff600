#include "server/upkeep/schedule.h"

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "server/core/caller.h"
#include "server/core/repeat.h"
#include "server/upkeep/expiry.h"

namespace snapvm::server {
namespace {

constexpr Duration kSizeCheckInterval = std::chrono::seconds(10);

// A store that is at its limit, or cannot get under it, is left alone until it has grown by a
// twentieth. Otherwise every step would start a collection.
constexpr uint64_t kGrowthShare = 20;

constexpr uint64_t kWasteShare = 10;

class Schedule {
 public:
  Schedule(Database& db, GarbageCollector& collector, const ShutdownFlag& shutdown,
           Duration interval)
      : db_(db),
        collector_(collector),
        shutdown_(shutdown),
        interval_(interval),
        next_(After(interval)) {}

  void Tick(const std::stop_token& stop) {
    const storage::Progress progress = [&](std::string_view, uint64_t, uint64_t) {
      return stop.stop_requested() ? ShuttingDown() : shutdown_.Check();
    };
    const Status status = CollectIfDue(progress);
    if (!status.ok() && progress("", 0, 0).ok()) {
      Log(LogLevel::kError, "cannot collect: ", status.message());
    }
  }

 private:
  Status CollectIfDue(const storage::Progress& progress) {
    const storage::Store& store = db_.store();
    const uint64_t max_bytes = collector_.retention().max_store_bytes();
    const uint64_t bytes = ObjectBytes(store);
    left_bytes_ = std::min(left_bytes_, bytes);
    const bool too_large = max_bytes > 0 && bytes > max_bytes;
    const bool outgrown = too_large && bytes > left_bytes_ + left_bytes_ / kGrowthShare;
    if (!outgrown && Clock::now() < next_) return OkStatus();

    const Lease done([&] {
      next_ = std::min(After(interval_), more_due_ ? Clock::now() : kNoDeadline);
      left_bytes_ = ObjectBytes(store);
    });
    more_due_ = false;
    const uint64_t removals = store.Stats().removals;
    bool scrub_due = false;
    RETURN_IF_ERROR(db_.catalog().Scan(kScrubs, "", "", [&](std::string_view, const auto&) {
      scrub_due = true;
      return false;
    }));
    if (!too_large && !scrub_due && removals == collected_removals_) {
      ASSIGN_OR_RETURN(const ExpiryPlan plan, PlanExpiry(db_, collector_.retention(), progress));
      if (plan.snapshots.empty()) return OkStatus();
    }

    ASSIGN_OR_RETURN(const v1::Collection result, collector_.Collect(Caller(), {}, progress));
    // As during a backup, it may have left more waste than it should.
    const bool shrunk = result.waste_bytes() <= result.disk_bytes_after() / kWasteShare;
    collected_removals_ = shrunk ? std::optional(removals) : std::nullopt;
    more_due_ = result.more_due() && result.expired_snapshots() > 0;
    return OkStatus();
  }

  Database& db_;
  GarbageCollector& collector_;
  const ShutdownFlag& shutdown_;
  const Duration interval_;
  Deadline next_;
  uint64_t left_bytes_ = 0;  // By the latest collection.
  // Unset at first, since an earlier daemon may have left garbage.
  std::optional<uint64_t> collected_removals_;
  bool more_due_ = false;
};

}  // namespace

Lease ScheduleCollections(Database& db, GarbageCollector& collector, const ShutdownFlag& shutdown,
                          Duration interval) {
  if (interval == Duration::zero()) return {};
  return Repeat("collect", std::min(interval, kSizeCheckInterval),
                [schedule = std::make_shared<Schedule>(db, collector, shutdown, interval)](
                    const std::stop_token& stop) { schedule->Tick(stop); });
}

}  // namespace snapvm::server
