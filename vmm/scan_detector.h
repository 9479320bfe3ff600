// Detects, from its page faults, that a guest is scanning its memory.
#pragma once

#include <cstdint>
#include <vector>

#include "base/extent.h"
#include "base/units.h"

namespace snapvm::vmm {

// A guest's kernel hands out memory in blocks, upwards or downwards, so a program that reads all of
// an array misses many pages of one block and then goes on to a neighbour. Not thread-safe.
class ScanDetector {
 public:
  static constexpr uint64_t kBlockBytes = 128 * kKiB;

  explicit ScanDetector(uint64_t size_bytes) : blocks_(size_bytes / kBlockBytes) {}

  // The blocks that are now worth fetching, the most urgent first. Mostly none.
  std::vector<Extent> NoteMiss(uint64_t offset);

 private:
  struct Block {
    uint8_t misses : 7 = 0;  // Since it was last fetched. The kernel may drop it again.
    bool fetched : 1 = false;
  };

  bool Fetched(uint64_t block) const { return block < blocks_.size() && blocks_[block].fetched; }

  std::vector<Block> blocks_;
};

}  // namespace snapvm::vmm
