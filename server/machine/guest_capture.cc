// Guest: taking a snapshot.

#include <malloc.h>

#include "base/log.h"
#include "base/mutex.h"
#include "base/thread.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/machine/guest.h"
#include "server/records/tables.h"
#include "snapshot/roots.h"
#include "vmm/free_pages/tracker.h"

namespace snapvm::server {
namespace {

// For SyncTimeout::kShort. The first two count from the guest's latest write to its disk.
constexpr std::chrono::seconds kShortSyncTimeout(5);
constexpr std::chrono::seconds kShortFreezeTimeout(3);
constexpr std::chrono::seconds kMaxShortWait(30);

constexpr std::chrono::seconds kStuckCaptureTimeout(10);

// Writing out a large cache takes long, and is no sign of a hang.
constexpr int kSyncTimeoutFactor = 5;

// What a guest may write past its limit of unsaved bytes. While it syncs or freezes, that is this
// many times its memory, which is more than its cache can hold.
constexpr uint64_t kFlushAllowanceFactor = 2;
// While the daemon copies and stores its pages, so that a slow writer is not held up.
constexpr uint64_t kStoreAllowanceBytes = 8 * kMiB;

constexpr uint64_t kTrimAfterPages = 16 * kMiB / kPageBytes;

}  // namespace

StatusOr<Capture> Guest::TakeCapture(SyncTimeout timeout, const std::function<void()>& captured) {
  Capture capture;
  v1::Snapshot& info = *capture.snapshot.mutable_info();
  v1::SnapshotCost& cost = *info.mutable_cost();
  const auto copy = [this](uint64_t offset, std::string_view pages) {
    capture_moved_ = Clock::now();
    return TakePages(offset, pages);
  };
  // Whatever fails in a VM that has ended, its end is the cause.
  const auto explain = [this](const Status& status) {
    const bool ended = vm_->WaitForEnd(After(std::chrono::milliseconds(200))).ok();
    return ended ? ExplainLoss() : status;
  };

  RETURN_IF_ERROR(disk_stall());
  capture.suspensions.push_back(memory_write_behind_.Suspend());
  RETURN_IF_ERROR(memory_.Compact());
  const Deadline sync_time = Clock::now();
  ASSIGN_OR_RETURN(const bool synced, Sync(timeout));
  info.set_disk_synced(synced);
  *cost.mutable_sync_time() = ToProto(Clock::now() - sync_time);
  disk_->Allow(kStoreAllowanceBytes);
  if (const Status status = vm_->Precopy(copy); !status.ok()) return explain(status);

  // Waits for a batch that is being stored, before any process is frozen.
  std::ignore = disk_->write_behind().Suspend();

  // A VM does not stop while one of its writes is under way.
  RETURN_IF_ERROR(disk_stall());
  const Deadline freeze_time = Clock::now();
  StatusOr<vmm::AgentCall> freeze = Freeze(timeout);
  // Past its limit a guest gets no second try, since each try lets it write more.
  if (!freeze.ok() && timeout == SyncTimeout::kNormal && !timeouts_shortened() &&
      !disk_->past_limit()) {
    return freeze.status();
  }

  MutexLock last(mutex_);
  const bool is_last = freeze_state_ != FreezeState::kNone;
  last.unlock();
  // No later snapshot may bring to the disk what its processes wrote until they were frozen.
  if (is_last && synced) {
    ASSIGN_OR_RETURN(const bool still_synced, Sync(timeout));
    info.set_disk_synced(still_synced);
  }

  // Only now, since all the above may have had to wait for room on the disk.
  capture.suspensions.push_back(disk_->write_behind().Suspend());
  RETURN_IF_ERROR(disk_->volume().Compact());
  RETURN_IF_ERROR(disk_stall());
  *info.mutable_create_time() = TimestampNow();
  capture_moved_ = capture.stop_time = Clock::now();
  running_since_ = kNoDeadline;
  std::string network;
  disk_->Allow(UINT64_MAX);
  const StatusOr<std::string> devices = vm_->Capture(copy, [&] {
    {
      const MutexLock lock(mutex_);
      if (freeze_state_ != FreezeState::kNone) {
        freeze_state_ = FreezeState::kInForce;
        if (freeze.ok()) held_freeze_ = *std::exchange(freeze, absl::CancelledError());
      }
    }
    memory_.Seal();
    free_pages_->Seal();
    disk_->volume().Seal();
    network = network_->Save();
    // The guest has all the output that is not in these states, and has printed all that is.
    for (const auto& command : commands_.All()) capture.commands.push_back(command->GetState());
  });
  disk_->Allow(kStoreAllowanceBytes);
  running_since_ = Clock::now();
  *cost.mutable_pause_time() = ToProto(Clock::now() - capture.stop_time);
  if (freeze.ok()) freeze->Close();
  *cost.mutable_freeze_time() = ToProto(Clock::now() - freeze_time);
  if (!devices.ok()) return explain(devices.status());
  if (captured) captured();
  return Store(std::move(capture), *devices, network);
}

Lease Guest::ShortenTimeouts() {
  ++short_timeout_requests_;
  return Lease([this] { --short_timeout_requests_; });
}

bool Guest::CaptureIsStuck() const {
  return running_since_.load() == kNoDeadline &&
         Clock::now() > capture_moved_.load() + kStuckCaptureTimeout;
}

// Begins a wait for the agent, and returns what says when to give up. A guest that is writing out
// its cache is not wedged, but one that writes far more than that must not put off its snapshot.
vmm::Cancelled Guest::BeginWait(SyncTimeout timeout, Duration short_timeout) {
  disk_->Allow(kFlushAllowanceFactor * machine_.memory_bytes());
  return [this, timeout, short_timeout, start = Clock::now()] {
    if (disk_->throttled()) return true;
    if (timeout == SyncTimeout::kNormal && !timeouts_shortened()) return false;
    return Clock::now() >
           std::min(std::max(start, disk_->last_write()) + short_timeout, start + kMaxShortWait);
  };
}

// A guest that cannot write out its cache still has it in memory, so the snapshot goes ahead.
StatusOr<bool> Guest::Sync(SyncTimeout timeout) {
  agent::Request request;
  *request.mutable_sync()->mutable_now() = TimestampNow();
  const Status status = Call(request, After(kSyncTimeoutFactor * options_.hang_timeout),
                             BeginWait(timeout, kShortSyncTimeout))
                            .status();
  RETURN_IF_ERROR(AwaitEnd(Clock::now()));
  answered_sync_ = !absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status);
  if (status.ok()) return true;
  Log(LogLevel::kWarning, "a guest did not sync its disk: ",
      answered_sync_ ? status.message() : "its agent did not answer in time");
  return false;
}

StatusOr<vmm::AgentCall> Guest::Freeze(SyncTimeout timeout) {
  agent::Request request;
  request.mutable_freeze();
  ASSIGN_OR_RETURN(vmm::AgentCall call, StartCall(request));
  RETURN_IF_ERROR(
      call.Receive(After(options_.hang_timeout), BeginWait(timeout, kShortFreezeTimeout)).status());
  return call;
}

StatusOr<Capture> Guest::Store(Capture capture, const std::string& devices,
                               const std::string& network) {
  capture.guard = volumes_.store().TakeGuard();
  records::Snapshot& record = capture.snapshot;
  storage::PutSizes blobs;
  // Beside the memory, whose tree keeps only one core busy.
  auto rest = Async([&]() -> StatusOr<snapshot::WrittenVolume> {
    ASSIGN_OR_RETURN(*record.mutable_devices(),
                     snapshot::RewriteBlob(volumes_, parent_devices_, devices, sizing_, blobs));
    if (!network.empty()) {
      ASSIGN_OR_RETURN(*record.mutable_names(),
                       snapshot::RewriteBlob(volumes_, {}, network, sizing_, blobs));
    }
    return disk_->volume().Store({.sizing = sizing_});
  });
  ASSIGN_OR_RETURN(const snapshot::WrittenVolume memory,
                   memory_.Store({.zeroed = FindFreeMemory(), .sizing = sizing_}));
  ASSIGN_OR_RETURN(const snapshot::WrittenVolume disk, rest.get());
  capture.memory = memory.volume;
  capture.disk = disk.volume;
  *record.mutable_memory() = snapshot::ToRecord(memory.volume);
  *record.mutable_disk() = snapshot::ToRecord(disk.volume);
  *record.mutable_system() = system_;

  v1::Snapshot& info = *record.mutable_info();
  info.set_id(snapshot::NewId());
  info.set_parent(parent_);
  *info.mutable_machine() = machine_;
  *info.mutable_platform() = platform_;
  info.mutable_cost()->set_changed_memory_pages(memory.changed_pages);
  info.mutable_cost()->set_changed_disk_pages(disk.changed_pages);
  capture.added_bytes = memory.added_bytes + disk.added_bytes + blobs.added_bytes;
  info.mutable_cost()->set_added_bytes(sizing_ == storage::Sizing::kAlsoAlone
                                           ? memory.changed_bytes + disk.changed_bytes +
                                                 blobs.alone_bytes
                                           : capture.added_bytes);
  return capture;
}

StatusOr<snapshot::Volume> Guest::SaveDisk() {
  agent::Request request;
  request.mutable_sync();  // With no time, so that its clock is left alone.
  RETURN_IF_ERROR(Call(request, After(kSyncTimeoutFactor * options_.hang_timeout)).status());
  disk_->volume().Seal();
  ASSIGN_OR_RETURN(const snapshot::WrittenVolume disk, disk_->volume().Store());
  disk_->volume().Advance(disk.volume);
  saved_disk_bytes_ += disk.added_bytes;
  return disk.volume;
}

Lease Guest::FreezeAfterCapture() {
  const MutexLock lock(mutex_);
  freeze_state_ = FreezeState::kWanted;
  return Lease([this] {
    const MutexLock release(mutex_);
    freeze_state_ = FreezeState::kNone;
    held_freeze_.reset();
    changed_.notify_all();
  });
}

Status Guest::AwaitThaw() {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return freeze_state_ != FreezeState::kInForce || !end_reason_.ok();
  });
  return end_reason_;
}

void Guest::Advance(const Capture& capture) {
  const v1::Snapshot& info = capture.snapshot.info();
  parent_ = info.id();
  parent_devices_ = capture.snapshot.devices();
  latest_pin_ = volumes_.pins().Add(snapshot::RootsOf(capture.snapshot));
  memory_write_behind_.Advance(capture.memory);
  free_pages_->Advance();
  disk_->write_behind().Advance(capture.disk);
  disk_->Allow(0);
  // The allocator would otherwise keep the copied pages' memory for good.
  if (info.cost().changed_memory_pages() > kTrimAfterPages) {
    threads_.Start("trim", [] { malloc_trim(0); }).IgnoreError();
  }
}

}  // namespace snapvm::server
