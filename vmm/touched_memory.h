// Guesses how much memory another process has touched, without looking at its page tables.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace snapvm::vmm {

struct MemoryCounts {
  uint64_t faults = 0;  // Of all its threads, with those that KVM takes for it.
  uint64_t resident_pages = 0;
};

// Zeros if the process has ended, or for a moment if we are out of descriptors.
MemoryCounts MemoryCountsOf(pid_t pid);

// The first write to a fresh or write-protected page is a fault, and a fresh huge page shows in the
// resident size. Reads count too, so the guess errs on the high side. Thread-safe.
class TouchedMemory {
 public:
  void Reset(pid_t pid);

  // Since Reset, or else since the process began. 0 if it has ended.
  uint64_t Bytes(pid_t pid) const;

 private:
  std::atomic<uint64_t> faults_ = 0;
  std::atomic<uint64_t> resident_pages_ = 0;
};

}  // namespace snapvm::vmm
