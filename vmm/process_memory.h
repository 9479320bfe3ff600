// Reads a private mapping of another process.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "base/extent.h"
#include "base/fd.h"
#include "vmm/vm.h"

namespace snapvm::vmm {

// All offsets are from the start of the mapping, and all extents are whole pages. Thread-safe.
class ProcessMemory {
 public:
  // `mapping` is in the address space of `pid`, a child of ours that has not been reaped.
  static StatusOr<ProcessMemory> Open(pid_t pid, Extent mapping);

  pid_t pid() const { return pid_; }
  Extent mapping() const { return mapping_; }
  int pagemap() const { return pagemap_.get(); }

  // The pages of `range` that are mapped, and are no file's: the process's own copies. Sorted.
  StatusOr<std::vector<Extent>> FindPrivate(Extent range) const;

  // Passes `sink` these pages, in order. They must not be a FUSE file's that this process serves.
  Status Read(std::span<const Extent> extents, const PageSink& sink) const;

 private:
  ProcessMemory(pid_t pid, Extent mapping, Fd pagemap)
      : pid_(pid), mapping_(mapping), pagemap_(std::move(pagemap)) {}

  Status ReadBatch(std::span<const Extent> batch, const PageSink& sink) const;

  pid_t pid_;
  Extent mapping_;
  Fd pagemap_;
};

}  // namespace snapvm::vmm
