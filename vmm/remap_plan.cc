#include "vmm/remap_plan.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace snapvm::vmm {
namespace {

// Those of `extents` that share a byte with `range`.
std::span<const Extent> Overlapping(std::span<const Extent> extents, Extent range) {
  const auto first = std::ranges::upper_bound(extents, range.offset, {}, &Extent::end);
  return {first, std::ranges::lower_bound(first, extents.end(), range.end(), {}, &Extent::offset)};
}

std::vector<Extent> MergeByOffset(std::span<const Extent> a, std::span<const Extent> b) {
  std::vector<Extent> merged;
  std::ranges::merge(a, b, std::back_inserter(merged), {}, &Extent::offset, &Extent::offset);
  return merged;
}

// Closes gaps, the smallest first, until `goal` runs are left or `max_bytes` are spent.
std::vector<Extent> CloseSmallestGaps(std::vector<Extent> runs, size_t goal, uint64_t max_bytes) {
  if (runs.size() <= goal) return runs;
  std::vector<std::pair<uint64_t, size_t>> gaps;  // A size, and the run that it follows.
  for (size_t i = 0; i + 1 < runs.size(); ++i) {
    gaps.emplace_back(runs[i + 1].offset - runs[i].end(), i);
  }
  std::ranges::sort(gaps);
  gaps.resize(std::min(gaps.size(), runs.size() - goal));
  for (const auto& [size, run] : gaps) {
    if (size > max_bytes) break;
    max_bytes -= size;
    runs[run].size += size;
  }
  return JoinExtents(std::move(runs), 0);
}

// A mapping cannot be taken back, so the runs that hold one come first.
std::vector<Extent> KeepLargest(std::vector<Extent> runs, std::span<const Extent> mappings,
                                size_t count) {
  if (runs.size() <= count) return runs;
  const auto rank = [&](Extent run) {
    return Overlapping(mappings, run).empty() ? run.size : UINT64_MAX;
  };
  std::ranges::nth_element(runs, runs.begin() + count, std::greater(), rank);
  runs.resize(count);
  std::ranges::sort(runs, {}, &Extent::offset);
  return runs;
}

}  // namespace

std::vector<Extent> PartsInside(std::span<const Extent> extents, std::span<const Extent> others) {
  std::vector<Extent> parts;
  for (const Extent& extent : extents) {
    for (const Extent& other : Overlapping(others, extent)) {
      const uint64_t start = std::max(extent.offset, other.offset);
      AppendExtent(parts, {start, std::min(extent.end(), other.end()) - start});
    }
  }
  return parts;
}

std::vector<Extent> PartsOutside(std::span<const Extent> extents, std::span<const Extent> others) {
  std::vector<Extent> parts;
  for (const Extent& extent : extents) {
    uint64_t start = extent.offset;
    for (const Extent& other : Overlapping(others, extent)) {
      if (other.offset > start) AppendExtent(parts, {start, other.offset - start});
      start = other.end();
    }
    if (start < extent.end()) AppendExtent(parts, {start, extent.end() - start});
  }
  return parts;
}

uint64_t TotalBytes(std::span<const Extent> extents) {
  return std::transform_reduce(extents.begin(), extents.end(), uint64_t{0}, std::plus(),
                               [](Extent extent) { return extent.size; });
}

RemapPlan PlanRemap(std::span<const Extent> mappings, std::span<const Extent> private_pages,
                    size_t max_mappings, uint64_t max_gap_bytes) {
  // Mappings that touch still count as two: the kernel may not merge them once both have had
  // private pages. Only mapping them anew as one is sure to, but the process then has to fault in
  // all their pages again. So that waits until it is needed, and then leaves room for more.
  const std::vector<Extent> covered =
      MergeByOffset(mappings, PartsOutside(private_pages, mappings));
  RemapPlan plan{.mappings = covered};
  if (covered.size() > max_mappings) {
    const size_t goal = max_mappings - max_mappings / 4;
    plan.mappings = KeepLargest(CloseSmallestGaps(JoinExtents(covered, 0), goal, max_gap_bytes),
                                mappings, max_mappings);
  }
  for (const Extent& mapping : plan.mappings) {
    const std::span<const Extent> older = Overlapping(mappings, mapping);
    if (older.empty() || older[0] != mapping) plan.to_map.push_back(mapping);
  }
  plan.to_drop = PartsOutside(PartsInside(private_pages, mappings), plan.to_map);
  plan.gaps = PartsOutside(plan.to_map, covered);
  return plan;
}

}  // namespace snapvm::vmm
