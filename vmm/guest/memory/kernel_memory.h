// The running kernel's memory, through /proc/kcore.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/extent.h"
#include "base/fd.h"

namespace snapvm::guest {

class KernelMemory {
 public:
  static StatusOr<KernelMemory> Open();

  // A value from VMCOREINFO, which the kernel keeps for tools that read its crash dumps, by a name
  // such as "OFFSET(page.lru)". Documentation/admin-guide/kdump/vmcoreinfo.rst lists them.
  StatusOr<uint64_t> Info(std::string_view name) const;

  // Sorted physical extents.
  const std::vector<Extent>& ram() const { return ram_; }

  Status Read(uint64_t virtual_address, std::span<char> buffer) const;
  StatusOr<uint64_t> ReadWord(uint64_t virtual_address) const;
  Status ReadPhysical(uint64_t address, std::span<char> buffer) const {
    return Read(direct_map_ + address, buffer);
  }

  // The physical memory that is mapped from `virtual_address` to the end of its page, which may be
  // a huge one.
  StatusOr<Extent> Translate(uint64_t virtual_address) const;

 private:
  struct Segment {
    Extent addresses;
    uint64_t file_offset = 0;
  };

  Fd file_;
  std::vector<Segment> segments_;
  std::vector<Extent> ram_;
  uint64_t direct_map_ = 0;  // The virtual address of physical address 0.
  std::string info_;
};

}  // namespace snapvm::guest
