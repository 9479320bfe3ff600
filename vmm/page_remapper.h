// Write tracking for kernels that have none: turns a VM's private pages back into a file's pages.
//
// The pages are copied to a backing file in memory, one for each VM, and the VM's process maps that
// file privately in their place. They have the same bytes, and are private again only once they are
// written. The file changes only where the process does not see it: under private pages, and
// outside its mappings. So whichever step fails, the process has lost no write.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "base/units.h"
#include "vmm/process_memory.h"

namespace snapvm::vmm {

// What only the VM's process can do.
struct RemapOrder {
  static constexpr size_t kMaxExtents = 512;

  int file;                         // Read-only.
  uint64_t file_offset;             // Of the memory's first byte.
  std::span<const Extent> extents;  // In the memory.
  // Whether to map the file over them. If not, it is mapped there, and their copies are to go.
  bool map;
};

// Remap is for one thread at a time. The rest is thread-safe.
class PageRemapper {
 public:
  struct Limits {
    // Remapping a page and faulting on it cost about as much as one more snapshot of it. So the few
    // hundred that a kernel writes in every step are best left private.
    uint64_t min_bytes = 2 * kMiB;
    // With the gap after it, each costs the process two of its vm.max_map_count (65,530 by
    // default), and each search for private pages 0.6 microseconds.
    size_t max_mappings = 4096;
    // How often it looks whether the guest has rewritten much that the file holds too.
    Duration punch_interval = std::chrono::milliseconds(200);
  };

  // After an error it has done any part of the order. If it may yet do more, the process must never
  // run again.
  using Executor = std::function<Status(const RemapOrder&)>;

  // `memory` must outlive it. `base` is what the memory held at first, or null for zeros.
  PageRemapper(const ProcessMemory& memory, std::shared_ptr<const MemoryImage> base,
               Executor execute, const Limits& limits)
      : memory_(memory), base_(std::move(base)), execute_(std::move(execute)), limits_(limits) {}

  bool IsWorthwhile(std::span<const Extent> private_pages) const;

  // `private_pages` must be all that there are, and nothing may write the memory meanwhile. It may
  // be read. After a failure, which is logged, pages stay private for good.
  void Remap(std::span<const Extent> private_pages);

  // The host memory that the backing file takes: at most the guest's size and 2 MiB.
  uint64_t backing_bytes() const;

  // For a process that has ended. If the kernel killed it for memory, it is waiting for this too.
  void FreeBacking() const;

 private:
  Status Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status TryRemap(std::span<const Extent> private_pages) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status WriteBack(std::span<const Extent> private_pages, std::span<const Extent> gaps) const;
  void PunchAsWritten(uint64_t faults_when_punched, const std::stop_token& stop);
  Status PunchHoles(Extent slice);

  const ProcessMemory& memory_;
  const std::shared_ptr<const MemoryImage> base_;
  const Executor execute_;
  const Limits limits_;
  bool failed_ = false;

  // These do not change once `opened_` is set.
  Fd file_;
  Fd read_only_file_;
  uint64_t file_offset_ = 0;
  std::atomic<bool> opened_ = false;

  Mutex mutex_;  // Keeps PunchHoles from pages that are about to lose their copies.
  std::vector<Extent> mappings_ ABSL_GUARDED_BY(mutex_);
  // The holes that were punched since the last Remap, by the offset of their slice.
  std::map<uint64_t, std::vector<Extent>> holes_ ABSL_GUARDED_BY(mutex_);

  std::jthread puncher_;  // Last, so that it ends first.
};

}  // namespace snapvm::vmm
