// The objects that a collection must keep, in a fixed amount of memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "storage/object.h"

namespace snapvm::storage {

// A run of ids, by their first two bytes.
struct IdRange {
  static constexpr uint32_t kAll = 1 << 16;

  uint32_t begin = 0;
  uint32_t end = kAll;

  // The `index`th of `count` equal parts of all ids. `count` is at most kAll.
  static IdRange Part(uint64_t index, uint64_t count);

  static uint32_t PrefixOf(const ObjectId& id);
};

// A Bloom filter over one range of ids. It has false positives, but no false negatives. Each filter
// has a secret seed, so that no guest can choose which, and the next filter's are different.
// Thread-safe.
class Marks {
 public:
  // Into how many ranges so many objects must be split, for 3 in 1,000 to be mistaken at worst.
  static uint64_t RangesFor(uint64_t objects, uint64_t memory_bytes);

  // For about `objects` inside `range`. It takes no more than `memory_bytes`.
  Marks(uint64_t objects, uint64_t memory_bytes, IdRange range = {});

  const IdRange& range() const { return range_; }

  // Returns whether it is new here.
  bool Add(const ObjectId& id);

  // True outside its range.
  bool Has(const ObjectId& id) const;

 private:
  template <typename Visit>
  void ForEachBit(const ObjectId& id, const Visit& visit) const;

  const IdRange range_;
  const uint64_t seed_;
  mutable std::vector<std::atomic<uint64_t>> words_;
};

}  // namespace snapvm::storage
