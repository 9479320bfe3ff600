#include "server/upkeep/schedule.h"

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "server/core/repeat.h"
#include "server/records/session_index.h"
#include "server/upkeep/collection.h"

namespace snapvm::server {
namespace {

constexpr Duration kSizeCheckInterval = std::chrono::seconds(10);

// A store that is at its limit, or cannot get under it, is left alone until it has grown by a
// twentieth. Otherwise every step would start a collection.
constexpr uint64_t kGrowthShare = 20;

constexpr uint64_t kWasteShare = 10;

class Schedule {
 public:
  Schedule(Sessions& sessions, Duration interval)
      : sessions_(sessions), interval_(interval), next_(After(interval)) {}

  void Tick(const std::stop_token& stop) {
    Context& context = sessions_.context();
    const storage::Progress progress = [&](std::string_view, uint64_t, uint64_t) {
      return stop.stop_requested() || context.stopping ? ShuttingDown() : OkStatus();
    };
    const Status status = CollectIfDue(progress);
    if (!status.ok() && progress("", 0, 0).ok()) {
      Log(LogLevel::kError, "cannot collect: ", status.message());
    }
  }

 private:
  Status CollectIfDue(const storage::Progress& progress) {
    Context& context = sessions_.context();
    const storage::Store& store = context.volumes.store();
    const uint64_t max_bytes = context.retention.max_store_bytes();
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
    RETURN_IF_ERROR(context.catalog.Scan(kScrubs, "", "", [&](std::string_view, const auto&) {
      scrub_due = true;
      return false;
    }));
    if (!too_large && !scrub_due && removals == collected_removals_) {
      ASSIGN_OR_RETURN(const ExpiryPlan plan, PlanExpiry(context, context.retention, progress));
      if (plan.snapshots.empty()) return OkStatus();
    }
    v1::CollectGarbageRequest request;
    *request.mutable_retention() = context.retention;
    ASSIGN_OR_RETURN(const v1::Collection result,
                     CollectGarbage(sessions_, Caller(), request, progress));
    // As during a backup, it may have left more waste than it should.
    const bool shrunk = result.waste_bytes() <= result.disk_bytes_after() / kWasteShare;
    collected_removals_ = shrunk ? std::optional(removals) : std::nullopt;
    more_due_ = result.more_due() && result.expired_snapshots() > 0;
    return OkStatus();
  }

  Sessions& sessions_;
  const Duration interval_;
  Deadline next_;
  uint64_t left_bytes_ = 0;  // By the latest collection.
  // Unset at first, since an earlier daemon may have left garbage.
  std::optional<uint64_t> collected_removals_;
  bool more_due_ = false;
};

}  // namespace

Lease ScheduleCollections(Sessions& sessions, Duration interval) {
  if (interval == Duration::zero()) return {};
  return Repeat("collect", std::min(interval, kSizeCheckInterval),
                [schedule = std::make_shared<Schedule>(sessions, interval)](
                    const std::stop_token& stop) { schedule->Tick(stop); });
}

}  // namespace snapvm::server
