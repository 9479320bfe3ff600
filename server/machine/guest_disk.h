// A guest's disk as its VM sees it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>

#include "base/mutex.h"
#include "server/core/lease.h"
#include "server/machine/write_behind.h"
#include "snapshot/live_volume.h"
#include "vmm/vm.h"

namespace snapvm::server {

// A write for which neither the volume nor memory has room waits for some, and a read of a page
// that has yet to arrive waits for its bucket. Either holds up the guest's disk meanwhile. Only if
// the wait is in vain does it fail, which ends the VM. Thread-safe.
class GuestDisk final : public vmm::Disk {
 public:
  // Must not wait, or call the disk.
  using Listener = std::function<void(const Status& stall)>;

  GuestDisk(snapshot::Volumes& volumes, const snapshot::Volume& base,
            std::string scratch_directory);

  snapshot::LiveVolume& volume() { return volume_; }
  WriteBehind& write_behind() { return write_behind_; }

  Status Read(uint64_t offset, std::span<char> buffer) override;
  Status Write(uint64_t offset, std::string_view data) override;
  void Discard(Extent extent) override;

  // Why a read or a write is waiting, if one is.
  Status stall() const;

  Deadline last_write() const { return last_write_; }

  // Backpressure, for a guest that writes faster than its snapshots are stored: a write waits while
  // the volume has more unsaved bytes than this. That is no stall, since a snapshot ends it.
  void SetMaxUnsavedBytes(uint64_t bytes) { max_unsaved_bytes_ = bytes; }

  // Lets this much be written from now, even past that limit. It replaces the previous allowance.
  // With UINT64_MAX, no write waits for the WriteBehind either.
  void Allow(uint64_t bytes);

  bool past_limit() const { return volume_.unsaved_bytes() > max_unsaved_bytes_; }

  // Whether a write would wait for a snapshot.
  bool throttled() const;

  // `listener` is told of the stall, if there is one, and of each change while the lease is
  // held.
  Lease Listen(Listener listener);

  // From now on nothing waits.
  void StopWaiting();

 private:
  Status Persist(const std::function<Status()>& attempt);
  void SetStall(const Status& stall);

  snapshot::LiveVolume volume_;
  WriteBehind write_behind_;
  std::atomic<Deadline> last_write_;
  std::atomic<uint64_t> max_unsaved_bytes_ = UINT64_MAX;
  std::atomic<uint64_t> allowed_unsaved_bytes_ = 0;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  bool may_wait_ ABSL_GUARDED_BY(mutex_) = true;
  Status stall_ ABSL_GUARDED_BY(mutex_);
  std::list<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
