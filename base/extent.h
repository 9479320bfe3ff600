// Pages and runs of bytes, which memory and disk have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace snapvm {

inline constexpr size_t kPageBytes = 4096;

// A run of bytes in a guest's memory or disk.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  bool operator==(const Extent&) const = default;
};

// Appends `extent`, joining it to the last one if they touch.
inline void AppendExtent(std::vector<Extent>& extents, Extent extent) {
  if (!extents.empty() && extents.back().end() == extent.offset) {
    extents.back().size += extent.size;
  } else {
    extents.push_back(extent);
  }
}

}  // namespace snapvm
