#include "server/machine/write_behind.h"

#include "base/log.h"
#include "base/thread.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::milliseconds kMaxRoomWait(100);

// After a failure, most likely on a full volume.
constexpr std::chrono::seconds kBatchRetryDelay(5);

}  // namespace

WriteBehind::~WriteBehind() {
  const Suspension suspension = Suspend();
  const MutexLock lock(mutex_);
  if (meter_) meter_(0, volume_.early().bytes);
}

void WriteBehind::SetMeter(storage::Sizing sizing, Meter meter) {
  const MutexLock lock(mutex_);
  sizing_ = sizing;
  meter_ = std::move(meter);
}

void WriteBehind::SetEnabled(bool enabled) {
  {
    const MutexLock lock(mutex_);
    enabled_ = enabled;
    changed_.notify_all();
  }
  Poll();
}

void WriteBehind::Poll() {
  const MutexLock lock(mutex_);
  if (working_ || !Due()) return;
  StatusOr<std::jthread> worker = StartThread("write-behind", [this] { Work(); });
  working_ = worker.ok();
  if (working_) {
    worker_ = *std::move(worker);
  } else {
    next_try_ = After(kBatchRetryDelay);
  }
}

void WriteBehind::AwaitRoom() {
  MutexLock lock(mutex_);
  changed_.wait_for(lock, kMaxRoomWait, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !backpressure_ || !Active() ||
           volume_.backlog_bytes() < DueBytes() + limits_.slack_bytes;
  });
}

void WriteBehind::SetBackpressure(bool on) {
  const MutexLock lock(mutex_);
  backpressure_ = on;
  changed_.notify_all();
}

WriteBehind::Suspension WriteBehind::Suspend() {
  MutexLock lock(mutex_);
  Suspension suspension = suspension_.lock();
  if (suspension == nullptr) suspension_ = suspension = std::make_shared<bool>();
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !working_; });
  return suspension;
}

void WriteBehind::Advance(const snapshot::Volume& stored) {
  const uint64_t garbage_bytes = volume_.early().garbage_bytes;
  volume_.Advance(stored);
  const MutexLock lock(mutex_);
  if (started_ && meter_) meter_(0, garbage_bytes);
  // A writer that has gone on through the snapshot need not prove again that it is a long one.
  started_ = started_ && WaitingBytes() >= limits_.batch_bytes / 4;
  suspension_.reset();
  changed_.notify_all();
}

bool WriteBehind::Active() const {
  return enabled_ && Clock::now() >= next_try_ &&
         volume_.early().replaced_bytes < limits_.max_replaced_bytes;
}

uint64_t WriteBehind::DueBytes() const {
  return started_ ? limits_.batch_bytes : limits_.start_bytes;
}

bool WriteBehind::Due() const {
  return suspension_.expired() && Active() && WaitingBytes() >= DueBytes();
}

uint64_t WriteBehind::WaitingBytes() const {
  return volume_.backlog_bytes() + (source_.pending_bytes ? source_.pending_bytes() : 0);
}

void WriteBehind::Work() {
  MutexLock lock(mutex_);
  while (Due()) {
    const uint64_t due_bytes = DueBytes();
    const storage::Sizing sizing = sizing_;
    lock.unlock();
    const StatusOr<bool> stored = StoreBatch(due_bytes, sizing);
    lock.lock();
    changed_.notify_all();
    if (!stored.ok()) {
      // The pages stay in the overlays. If the cause lasts, the snapshot meets it and reports it.
      Log(LogLevel::kDebug, "cannot store a guest's writes early: ", stored.status().message());
      next_try_ = After(kBatchRetryDelay);
    }
    if (!stored.value_or(false)) break;
    started_ = true;
    if (meter_) meter_(volume_.early().bytes, 0);
  }
  working_ = false;
  changed_.notify_all();
}

// False if there was less to store than had been estimated.
StatusOr<bool> WriteBehind::StoreBatch(uint64_t due_bytes, storage::Sizing sizing) {
  // The last of the volume's room is for snapshots.
  RETURN_IF_ERROR(storage::CheckScratchSpace(volume_.scratch_directory(), due_bytes));
  if (source_.fetch) RETURN_IF_ERROR(source_.fetch());
  if (volume_.backlog_bytes() < due_bytes / 2) return false;
  RETURN_IF_ERROR(volume_.StoreEarly(sizing));
  return true;
}

}  // namespace snapvm::server
