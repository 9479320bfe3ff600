// The guest's root file system: ext4 on the first virtio disk.
#pragma once

#include <cstdint>

#include "base/fd.h"
#include "base/mutex.h"

namespace snapvm::guest {

inline constexpr char kRootDevice[] = "/dev/vda";

// Has the kernel hand requests straight to the device, since the host does the scheduling.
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

  // Writes out the cache and empties the journal, so that a reader of the device sees every file.
  // Once a write has been lost, it fails until the next boot.
  Status Sync();

 private:
  const Fd root_;
  Mutex mutex_;
  Status lost_write_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::guest
