// The guest's root file system: ext4 on the first virtio disk.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"
#include "base/mutex.h"
#include "vmm/guest/discards.h"

namespace snapvm::guest {

inline constexpr char kRootDevice[] = "/dev/vda";

// Has the kernel hand requests straight to the device, since the host does the scheduling, and
// keep no more unwritten data in its cache than a snapshot can soon store.
void TuneRootDevice();

// Grows the mounted root to the size of its device.
Status GrowRootDisk();

// The same, once the kernel has seen the device grow to `bytes`.
Status AwaitAndGrowRootDisk(uint64_t bytes);

// Whether the root has run out of blocks or inodes, or all but.
bool RootDiskIsFull();

// Thread-safe.
class RootDisk {
 public:
  RootDisk();

  // Writes out the cache and empties the journal, so that a reader of the device sees every file,
  // and no block of one that was deleted.
  // Once a write has been lost, it fails until the next boot.
  Status Sync();

 private:
  const Fd root_;
  const DiscardWatcher discards_;
  Mutex mutex_;
  uint64_t free_blocks_ ABSL_GUARDED_BY(mutex_) = 0;
  // What the device had been written when the journal's blocks were last discarded.
  std::optional<uint64_t> journal_discarded_at_ ABSL_GUARDED_BY(mutex_);
  Status lost_write_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::guest
