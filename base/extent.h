// Pages and runs of bytes, which memory and disk have in common.
#pragma once

#include <algorithm>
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

// Sorts the extents, and joins those that overlap or lie at most `max_gap` bytes apart.
inline std::vector<Extent> JoinExtents(std::vector<Extent> extents, uint64_t max_gap) {
  std::sort(extents.begin(), extents.end(),
            [](const Extent& a, const Extent& b) { return a.offset < b.offset; });
  std::vector<Extent> joined;
  for (const Extent& extent : extents) {
    if (joined.empty() || extent.offset > joined.back().end() + max_gap) {
      joined.push_back(extent);
    } else {
      joined.back().size = std::max(joined.back().end(), extent.end()) - joined.back().offset;
    }
  }
  return joined;
}

}  // namespace snapvm
