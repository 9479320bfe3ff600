#include "server/session/watchdog.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/records/request.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::milliseconds kTick(250);
constexpr int kPingsPerHangTimeout = 4;

// After a task has failed, most likely on a full volume.
constexpr std::chrono::seconds kRetryDelay(5);

// Past this much more than its quota, a tenant's sessions do not get to finish what they are doing.
constexpr uint64_t kGraceShare = 8;

// A tenant's disk writes count once a snapshot has them. So that they cannot pile up in scratch
// files instead, a session is saved when it has its share of the quota there, or at least this.
constexpr uint64_t kMinUnsavedBytes = 16 * kMiB;

uint64_t SaveAfterBytes(const StoredBytes::Usage& usage) {
  return std::max(kMinUnsavedBytes, usage.quota_bytes / usage.max_sessions);
}

// A session may write as much again while that snapshot is stored. A throw-away copy takes none,
// and ends at its tenant's quota.
uint64_t MaxUnsavedBytes(const StoredBytes::Usage& usage, bool throw_away) {
  if (throw_away) return usage.quota_bytes;
  return 2 * std::min(SaveAfterBytes(usage), UINT64_MAX / 2);
}

// What is stored early may turn out to be garbage, which must not take much of a tenant's quota.
bool MayStoreEarly(const StoredBytes::Usage& usage) {
  constexpr uint64_t kGarbageShare = 8;
  return !usage.over() && usage.garbage_bytes < usage.quota_bytes / kGarbageShare;
}

void ChargeTenant(WriteBehind& write_behind, StoredBytes& accounts, const std::string& tenant) {
  if (tenant.empty()) return;
  write_behind.SetMeter(
      storage::Sizing::kAlsoAlone,
      [&accounts, tenant, charge = std::make_shared<ScratchCharge>(accounts, tenant)](
          uint64_t stored_bytes, uint64_t more_garbage_bytes) {
        charge->Set(stored_bytes);
        accounts.ChargeUntilCollected(tenant, more_garbage_bytes);
      });
}

bool HasPassed(const google::protobuf::Duration& setting, Deadline since) {
  const Duration duration = FromProto(setting);
  return duration > Duration::zero() && Clock::now() >= since + duration;
}

}  // namespace

void Watchdog::Start(const std::shared_ptr<Guest>& guest) {
  threads_.StartWhenPossible("watch", [this, session = record_.Retain(), guest] { Watch(guest); });
}

void Watchdog::Watch(const std::shared_ptr<Guest>& guest) {
  // Tasks wait for the guest, so they run beside this thread, which must notice if it hangs.
  const auto next_task = std::make_shared<std::atomic<Deadline>>(Clock::now());
  Deadline next_ping = After(hang_timeout_ / kPingsPerHangTimeout);
  ScratchCharge scratch(stored_bytes_, record_.throw_away() ? record_.tenant() : "");
  ChargeTenant(guest->disk_write_behind(), stored_bytes_, record_.tenant());
  ChargeTenant(guest->memory_write_behind(), stored_bytes_, record_.tenant());
  while (true) {
    const StatusOr<StoredBytes::Usage> usage = stored_bytes_.UsageOf(record_.tenant());
    if (usage.ok()) {
      guest->SetMaxUnsavedBytes(MaxUnsavedBytes(*usage, record_.throw_away()));
    }
    const bool early = usage.ok() && MayStoreEarly(*usage) && !record_.throw_away();
    guest->disk_write_behind().SetEnabled(early);
    // Memory changes too fast to be worth storing for a snapshot that may be far off.
    guest->memory_write_behind().SetEnabled(
        early &&
        queue_.SettingsFor(record_.Describe()).snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP);
    if (const StatusOr<std::string> end = guest->WaitForVm(After(kTick)); end.ok()) {
      if (guest->AwaitEnd(Clock::now()).ok()) lifecycle_.Fail(guest, *end);
      return;
    }
    if (removal_.waiting() && guest->CaptureIsStuck())
      return lifecycle_.Fail(guest, "its VM did not answer");
    if (const Status room = scratch.Update(guest->scratch_bytes()); !room.ok()) {
      return lifecycle_.Fail(guest, ToStd(room.message()));
    }
    if (guest->timeouts_shortened()) continue;
    if (Clock::now() >= next_ping) {
      const Status alive = guest->Ping().status();
      next_ping = After(hang_timeout_ / kPingsPerHangTimeout);
      if (absl::IsDeadlineExceeded(alive) && guest->disk_stall().ok()) {
        return lifecycle_.Fail(guest,
                               Cat("the guest did not answer for ", FormatDuration(hang_timeout_)));
      }
      if (ReasonOf(alive) == v1::SESSION_FAILED)
        return lifecycle_.Fail(guest, ToStd(alive.message()));
    }
    if (Clock::now() < next_task->load() || DueTask(*guest, usage) == Task::kNone) continue;
    *next_task = kNoDeadline;
    threads_.StartWhenPossible("task", [this, session = record_.Retain(), guest, next_task] {
      const Status status = RunDueTask(guest);
      if (!status.ok() && !guest->timeouts_shortened() && guest->AwaitEnd(Clock::now()).ok()) {
        Log(LogLevel::kError, "session ", record_.name(), ": cannot snapshot: ", status.message());
      }
      // No snapshot will come, so its writes go on until they find the volume full, and say so.
      if (ReasonOf(status) == v1::STORE_FULL) guest->Unthrottle();
      *next_task = status.ok() ? Clock::now() : After(kRetryDelay);
    });
  }
}

Watchdog::Task Watchdog::DueTask(Guest& guest, const StatusOr<StoredBytes::Usage>& tenant_usage) {
  // A throw-away copy is charged for its scratch files instead.
  const StoredBytes::Usage usage =
      tenant_usage.ok() && !record_.throw_away() ? *tenant_usage : StoredBytes::Usage();
  if (&guest != slot_.guest().get()) return Task::kNone;
  const bool busy = slot_.busy();
  if (busy) slot_.Touch();
  if (queue_.size() > 0) return Task::kFlush;
  const v1::SessionSettings settings = queue_.SettingsFor(record_.Describe());
  const StepQueue::Lag lag = queue_.lag();
  if (!busy && HasPassed(settings.idle_timeout(), slot_.last_use())) return Task::kPause;

  Task task = Task::kNone;
  if (settings.snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP &&
      (lag.steps_ended || HasPassed(settings.snapshot_interval(), lag.last_snapshot))) {
    task = Task::kSnapshot;
  }
  // If its tenant may be over, its writes wait for the count, which says whether to pause instead.
  if (guest.scratch_bytes() > SaveAfterBytes(usage) && !(usage.over() && usage.count_due)) {
    task = Task::kSaveDisk;
  }
  if (!usage.over() || usage.count_due) return task;
  const bool far_over = usage.used_bytes - usage.quota_bytes > usage.quota_bytes / kGraceShare;
  return far_over || task != Task::kNone ? Task::kPauseForQuota : task;
}

Status Watchdog::RunDueTask(const std::shared_ptr<Guest>& guest) {
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  // From before the look, so that nobody starts to use a session that was found idle.
  Lease blocked = slot_.BlockNewUsers(held);
  const Task task = DueTask(*guest, stored_bytes_.UsageOf(record_.tenant()));
  if (task != Task::kPause && task != Task::kPauseForQuota) blocked.Release();
  switch (task) {
    case Task::kPause:
      return lifecycle_.PauseGuest(held, guest, v1::Session::IDLE, Request());
    case Task::kPauseForQuota: {
      const Lease short_timeouts = guest->ShortenTimeouts();
      return lifecycle_.PauseGuest(held, guest, v1::Session::OVER_QUOTA, Request());
    }
    case Task::kFlush:
      return queue_.Flush(held, guest);
    case Task::kSaveDisk:
      return queue_.TakeSnapshot(held, guest, {.cause = v1::Snapshot::BACKGROUND}).status();
    case Task::kSnapshot:
      return queue_.TakeSnapshotIfChanged(held, guest);
    case Task::kNone:
      break;
  }
  return OkStatus();
}

}  // namespace snapvm::server
