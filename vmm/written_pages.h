// Finds and copies the pages that another process has written in a private mapping.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/extent.h"
#include "base/fd.h"
#include "vmm/process_memory.h"
#include "vmm/vm.h"

namespace snapvm::vmm {

class PageRemapper;

enum class WriteTracking {
  // The kernel write-protects each page that we copy, and notes the next write to it (Linux 6.7).
  // A snapshot costs what was written since the last one.
  kProtect,
  // Every private page is copied, for the caller to compare. A PageRemapper keeps them few.
  kCompare,
};

// OK if this host can do WriteTracking::kProtect.
Status ProbeWriteProtection();

class WrittenPages {
 public:
  // `mapping` is in the address space of `pid`, a child of ours that has not been reaped. With a
  // `userfaultfd` that the child made, tracking is kProtect; without one, kCompare.
  static StatusOr<WrittenPages> Track(pid_t pid, Extent mapping, Fd userfaultfd);

  WriteTracking tracking() const {
    return userfaultfd_.valid() ? WriteTracking::kProtect : WriteTracking::kCompare;
  }

  const ProcessMemory& memory() const { return memory_; }

  // Passes `sink` the written pages, by their offset in the mapping, and returns their size. With
  // kProtect the process may be running: a page written meanwhile is passed again next time. So are
  // all of them, after a failure. With kCompare, so are all that `remapper` has left private.
  StatusOr<uint64_t> Copy(const PageSink& sink, PageRemapper* remapper = nullptr);

 private:
  WrittenPages(ProcessMemory memory, Fd userfaultfd);

  Status FindAndProtect();
  Status Scan(Extent stretch, uint64_t flags, uint64_t left_out, std::vector<Extent>& found) const;

  ProcessMemory memory_;
  Fd userfaultfd_;
  std::vector<Extent> pending_;  // Found and not yet passed on.
};

}  // namespace snapvm::vmm
