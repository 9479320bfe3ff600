#include "server/machine/guest_disk.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

// How much of what a guest writes between two snapshots stays in the daemon's memory while there is
// room for the rest in a scratch file.
constexpr uint64_t kDiskOverlayBytes = 8 * kMiB;

// A batch fits in that memory, so a writer that the store keeps up with needs no scratch file.
constexpr WriteBehind::Limits kDiskWriteBehind{.start_bytes = 64 * kMiB,
                                               .batch_bytes = 4 * kMiB,
                                               .slack_bytes = 32 * kMiB,
                                               .max_replaced_bytes = 256 * kMiB};

constexpr std::chrono::minutes kMaxStall(30);
constexpr std::chrono::milliseconds kRoomTick(200);
constexpr std::chrono::seconds kBucketTick(2);

// Whether it may pass: an operator can make room, and mend a network or a credential.
bool IsTransient(const Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  return reason == v1::STORE_FULL || reason == v1::REMOTE_UNREACHABLE ||
         reason == v1::REMOTE_REFUSED;
}

}  // namespace

GuestDisk::GuestDisk(snapshot::Volumes& volumes, const snapshot::Volume& base,
                     std::string scratch_directory)
    : volume_(volumes, base, std::move(scratch_directory), kDiskOverlayBytes),
      write_behind_(volume_, kDiskWriteBehind) {}

Status GuestDisk::Read(uint64_t offset, std::span<char> buffer) {
  return Persist([&] { return volume_.Read(offset, buffer); });
}

Status GuestDisk::Write(uint64_t offset, std::string_view data) {
  if (throttled()) {
    MutexLock lock(mutex_);
    while (may_wait_ && throttled()) changed_.wait_for(lock, kRoomTick);
  }
  write_behind_.AwaitRoom();
  last_write_ = Clock::now();
  RETURN_IF_ERROR(Persist([&] { return volume_.Write(offset, data); }));
  write_behind_.Poll();
  return OkStatus();
}

void GuestDisk::Discard(Extent extent) {
  write_behind_.AwaitRoom();
  last_write_ = Clock::now();
  volume_.Discard(extent);
  write_behind_.Poll();
}

void GuestDisk::Allow(uint64_t bytes) {
  write_behind_.SetBackpressure(bytes != UINT64_MAX);
  const MutexLock lock(mutex_);
  const uint64_t unsaved_bytes = volume_.unsaved_bytes();
  allowed_unsaved_bytes_ = unsaved_bytes + std::min(bytes, UINT64_MAX - unsaved_bytes);
  changed_.notify_all();
}

bool GuestDisk::throttled() const {
  return past_limit() && volume_.unsaved_bytes() > allowed_unsaved_bytes_;
}

Status GuestDisk::Persist(const std::function<Status()>& attempt) {
  Status status = attempt();
  if (status.ok() || !IsTransient(status)) return status;
  const bool full = ReasonOf(status) == v1::STORE_FULL;
  SetStall(Annotate(status, Cat("the guest's disk is waiting for ", full ? "room" : "a bucket")));
  const Duration tick = full ? kRoomTick : kBucketTick;
  for (const Deadline deadline = After(kMaxStall); IsTransient(status) && Clock::now() < deadline;
       status = attempt()) {
    MutexLock lock(mutex_);
    if (changed_.wait_for(lock, tick,
                          [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !may_wait_; }))
      break;
  }
  SetStall(OkStatus());
  return status;
}

Status GuestDisk::stall() const {
  const MutexLock lock(mutex_);
  return stall_;
}

Lease GuestDisk::Listen(Listener listener) {
  const MutexLock lock(mutex_);
  if (!stall_.ok()) listener(stall_);
  return Lease([this, place = listeners_.insert(listeners_.end(), std::move(listener))] {
    const MutexLock done(mutex_);
    listeners_.erase(place);
  });
}

void GuestDisk::StopWaiting() {
  write_behind_.SetEnabled(false);
  const MutexLock lock(mutex_);
  may_wait_ = false;
  changed_.notify_all();
}

void GuestDisk::SetStall(const Status& stall) {
  const MutexLock lock(mutex_);
  stall_ = stall;
  for (const Listener& listener : listeners_) listener(stall);
}

}  // namespace snapvm::server
