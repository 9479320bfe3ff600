// Chooses the mappings with which a PageRemapper covers private pages. No I/O.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/extent.h"

namespace snapvm::vmm {

// Every list of extents here is sorted, and its extents do not overlap.

// The parts of `extents` that lie inside, or outside, `others`.
std::vector<Extent> PartsInside(std::span<const Extent> extents, std::span<const Extent> others);
std::vector<Extent> PartsOutside(std::span<const Extent> extents, std::span<const Extent> others);

uint64_t TotalBytes(std::span<const Extent> extents);

struct RemapPlan {
  std::vector<Extent> mappings;  // All that there are afterwards.
  std::vector<Extent> to_map;    // Those of them that are new. They may replace older ones.
  std::vector<Extent> to_drop;   // Private pages in the others.
  std::vector<Extent> gaps;      // Pages of new mappings that were neither private nor mapped.
};

// Covers `mappings` and `private_pages` with at most `max_mappings`, which is no fewer than there
// are. If that takes it, neighbours are joined across the smallest gaps, of `max_gap_bytes` in all.
// If that is not enough, the smallest runs of private pages are left out.
RemapPlan PlanRemap(std::span<const Extent> mappings, std::span<const Extent> private_pages,
                    size_t max_mappings, uint64_t max_gap_bytes);

}  // namespace snapvm::vmm
