// Tells the root's device which of its blocks are free.
#pragma once

#include <cstdint>

#include "base/fd.h"

namespace snapvm::guest {

// What the root's device has done since the boot.
struct DeviceCounts {
  uint64_t written_bytes = 0;
  uint64_t discards = 0;
  uint64_t in_flight = 0;  // Requests of any kind, now.
};

// The root is mounted with `discard`, so a thread of the kernel's discards what each transaction
// has freed, one extent at a time, after its commit. FITRIM would be synchronous, but it visits
// every block group, and discards every free extent of each one in which anything was freed.
class DiscardWatcher {
 public:
  DiscardWatcher();

  DeviceCounts Count() const;

  // Returns once that thread has run out of work, or after 20 s. No call waits for it, but while it
  // has work it is runnable, or has a request in flight or just done. `earlier` is from after the
  // commit. If `freed`, there was much to discard, so a busy guest is watched for longer.
  void AwaitIdle(DeviceCounts earlier, bool freed) const;

 private:
  bool RunsAlone() const;

  const Fd counts_;
  const Fd load_;
};

// Discards the blocks that were free when the root was mounted, for at most a minute. They may have
// been freed on a device that took no discards, or just before a crash.
Status TrimRootDisk();

}  // namespace snapvm::guest
