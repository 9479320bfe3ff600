// A set of a volume's pages.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "base/extent.h"
#include "base/status.h"

namespace snapvm::snapshot {

// It takes about 120 bytes for each 2 MiB of the volume in which it has a page. Extents are whole
// pages.
class PageSet {
 public:
  uint64_t size() const { return size_; }
  bool Has(uint64_t offset) const;

  void Insert(Extent extent);
  void Insert(const PageSet& other);

  // Returns how many it had. However large the extent, that costs only what it had there.
  uint64_t Erase(Extent extent);

  // Its pages inside `range`, sorted.
  std::vector<Extent> RunsIn(Extent range) const;

  // Passes `take` all its pages in order, in runs of at most 2 MiB.
  Status ForEachRun(const std::function<Status(Extent)>& take) const;

 private:
  static constexpr size_t kGroupPages = 512;
  static constexpr uint64_t kGroupBytes = kGroupPages * kPageBytes;
  using Group = std::bitset<kGroupPages>;

  static Group MaskOf(uint64_t group, Extent extent);
  void Add(uint64_t group, const Group& pages);

  std::map<uint64_t, Group> groups_;  // None is empty.
  uint64_t size_ = 0;
};

}  // namespace snapvm::snapshot
