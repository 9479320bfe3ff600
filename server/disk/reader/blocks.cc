#include "server/disk/reader/blocks.h"

#include "proto/errors.h"
#include "server/disk/frames.h"

namespace snapvm::reader {
namespace {

constexpr size_t kMaxCachedBlocks = 32 * kMiB / kBlockBytes;

}  // namespace

StatusOr<std::string> Blocks::Read(uint64_t first, uint64_t count) {
  if (!Has(first, count)) return Damaged("a block is past the end of the disk");
  if (trail_ != nullptr) AppendExtent(*trail_, {first, count});
  if (count == 1) {
    if (const auto cached = cache_.find(first); cached != cache_.end()) return cached->second;
  }
  std::string bytes;
  for (uint64_t done = 0; done < count; done += kMaxFetchPages) {
    bytes += fetch_(first + done, std::min<uint64_t>(count - done, kMaxFetchPages));
  }
  for (auto it = copies_.lower_bound(first); it != copies_.end() && it->first < first + count;
       ++it) {
    const size_t offset = (it->first - first) * kBlockBytes;
    const Copy& copy = it->second;
    bytes.replace(offset, kBlockBytes, fetch_(copy.block, 1));
    bytes.replace(offset, copy.start.size(), copy.start);
  }
  if (count == 1) {
    if (cache_.size() == kMaxCachedBlocks) cache_.clear();
    cache_.emplace(first, bytes);
  }
  return bytes;
}

void Blocks::Redirect(std::map<uint64_t, Copy> copies) {
  copies_ = std::move(copies);
  cache_.clear();
}

std::vector<Extent> Blocks::Redirected() const {
  std::vector<Extent> runs;
  for (const auto& [block, copy] : copies_) AppendExtent(runs, {block, 1});
  return runs;
}

Status Damaged(std::string_view cause) { return Error(v1::DISK_UNREADABLE, cause); }

}  // namespace snapvm::reader
