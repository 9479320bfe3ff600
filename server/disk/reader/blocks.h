// A disk as numbered blocks, each of which is one page.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/extent.h"
#include "base/status.h"

namespace snapvm::reader {

inline constexpr uint64_t kBlockBytes = kPageBytes;

// Runs of blocks: an Extent here counts blocks, not bytes.
class BlockSet {
 public:
  void Add(std::vector<Extent> runs) {
    runs.insert(runs.end(), runs_.begin(), runs_.end());
    runs_ = JoinExtents(std::move(runs), 0);
  }

  // The first of its blocks at or after `block`, or UINT64_MAX.
  uint64_t Next(uint64_t block) const {
    const auto run = std::ranges::upper_bound(runs_, block, {}, &Extent::end);
    return run == runs_.end() ? UINT64_MAX : std::max(block, run->offset);
  }

  const std::vector<Extent>& runs() const { return runs_; }

 private:
  std::vector<Extent> runs_;  // Sorted, with gaps between them.
};

class Blocks {
 public:
  // Is asked only for blocks that exist, and for at most kMaxFetchPages. It does not fail: without
  // the daemon, a reader ends.
  using Fetch = std::function<std::string(uint64_t first, uint32_t count)>;

  // A block's newer content, in the journal.
  struct Copy {
    uint64_t block = 0;
    std::string start;  // Replaces the copy's first bytes.
  };

  Blocks(uint64_t count, Fetch fetch) : count_(count), fetch_(std::move(fetch)) {}

  uint64_t count() const { return count_; }
  bool Has(uint64_t first, uint64_t count) const {
    return first <= count_ && count <= count_ - first;
  }

  StatusOr<std::string> Read(uint64_t first, uint64_t count = 1);

  // From now on, these blocks are read from their copies.
  void Redirect(std::map<uint64_t, Copy> copies);
  std::vector<Extent> Redirected() const;

  // While `trail` is not null, every read is added to it.
  void set_trail(std::vector<Extent>* trail) { trail_ = trail; }

 private:
  const uint64_t count_;
  const Fetch fetch_;
  std::map<uint64_t, Copy> copies_;
  std::unordered_map<uint64_t, std::string> cache_;  // Of single blocks, as metadata is read.
  std::vector<Extent>* trail_ = nullptr;
};

// For what no sound file system holds.
Status Damaged(std::string_view cause);

}  // namespace snapvm::reader
