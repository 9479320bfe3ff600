#include "vmm/scan_detector.h"

namespace snapvm::vmm {
namespace {

// A miss costs the guest about as long as fetching four pages ahead costs another core.
constexpr int kMissesAlone = 6;
constexpr int kMissesBesideFetched = 2;
constexpr int kBlocksAhead = 4;

}  // namespace

std::vector<Extent> ScanDetector::NoteMiss(uint64_t offset) {
  uint64_t block = offset / kBlockBytes;
  if (block >= blocks_.size()) return {};
  const bool upwards = Fetched(block - 1);
  const bool goes_on = !Fetched(block) && (upwards || Fetched(block + 1));
  if (++blocks_[block].misses < (goes_on ? kMissesBesideFetched : kMissesAlone)) return {};
  std::vector<Extent> wanted;
  do {
    blocks_[block] = {.fetched = true};
    wanted.push_back({block * kBlockBytes, kBlockBytes});
    block = upwards ? block + 1 : block - 1;
  } while (goes_on && wanted.size() < kBlocksAhead && block < blocks_.size() && !Fetched(block));
  return wanted;
}

}  // namespace snapvm::vmm
