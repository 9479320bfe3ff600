#include "snapshot/page_set.h"

#include <algorithm>
#include <iterator>

namespace snapvm::snapshot {

// The pages of `group` that are in `extent`.
PageSet::Group PageSet::MaskOf(uint64_t group, Extent extent) {
  const uint64_t start = group * kGroupBytes;
  const uint64_t first = std::clamp(extent.offset, start, start + kGroupBytes) - start;
  const uint64_t end = std::clamp(extent.end(), start, start + kGroupBytes) - start;
  return (~Group() << first / kPageBytes) & ~(~Group() << end / kPageBytes);
}

bool PageSet::Has(uint64_t offset) const {
  const auto group = groups_.find(offset / kGroupBytes);
  return group != groups_.end() && group->second[offset % kGroupBytes / kPageBytes];
}

void PageSet::Add(uint64_t group, const Group& pages) {
  if (pages.none()) return;
  Group& ours = groups_[group];
  size_ += (pages & ~ours).count();
  ours |= pages;
}

void PageSet::Insert(Extent extent) {
  for (uint64_t group = extent.offset / kGroupBytes; group * kGroupBytes < extent.end(); ++group) {
    Add(group, MaskOf(group, extent));
  }
}

void PageSet::Insert(const PageSet& other) {
  for (const auto& [group, pages] : other.groups_) Add(group, pages);
}

uint64_t PageSet::Erase(Extent extent) {
  uint64_t erased = 0;
  auto group = groups_.lower_bound(extent.offset / kGroupBytes);
  while (group != groups_.end() && group->first * kGroupBytes < extent.end()) {
    const Group gone = group->second & MaskOf(group->first, extent);
    erased += gone.count();
    group->second ^= gone;
    group = group->second.none() ? groups_.erase(group) : std::next(group);
  }
  size_ -= erased;
  return erased;
}

std::vector<Extent> PageSet::RunsIn(Extent range) const {
  std::vector<Extent> runs;
  for (auto group = groups_.lower_bound(range.offset / kGroupBytes);
       group != groups_.end() && group->first * kGroupBytes < range.end(); ++group) {
    const Group pages = group->second & MaskOf(group->first, range);
    if (pages.none()) continue;
    for (size_t i = 0; i < kGroupPages; ++i) {
      if (pages[i]) AppendExtent(runs, {group->first * kGroupBytes + i * kPageBytes, kPageBytes});
    }
  }
  return runs;
}

Status PageSet::ForEachRun(const std::function<Status(Extent)>& take) const {
  for (const auto& group : groups_) {
    for (const Extent& run : RunsIn({group.first * kGroupBytes, kGroupBytes})) {
      RETURN_IF_ERROR(take(run));
    }
  }
  return OkStatus();
}

}  // namespace snapvm::snapshot
