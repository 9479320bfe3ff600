// The nodes of a volume's tree, and a cache of them.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/status.h"
#include "storage/object.h"

namespace snapvm::snapshot {

// A step's writes are scattered, and each rewrites one node a level. Wider nodes would store more
// index than data.
inline constexpr int kFanOutBits = 4;
inline constexpr size_t kFanOut = size_t{1} << kFanOutBits;

// How many pages lie under a node at `level`.
constexpr uint64_t PagesUnder(int level) { return uint64_t{1} << (kFanOutBits * level); }

// The level of the root of a volume of so many pages.
constexpr int HeightFor(uint64_t pages) {
  int level = 1;
  while (PagesUnder(level) < pages) ++level;
  return level;
}

// The ids of pages, at level 1, or of nodes one level down. The zero id stands for all zeros.
using Node = std::array<storage::ObjectId, kFanOut>;

// A mask of the children that are not zero, then their ids.
std::string EncodeNode(const Node& node);
StatusOr<Node> DecodeNode(std::string_view content);

// The nodes that were used last. Every page fault and disk read walks a tree. Thread-safe.
class NodeCache {
 public:
  explicit NodeCache(uint64_t capacity_bytes);

  // Null if it is not here.
  std::shared_ptr<const Node> Find(const storage::ObjectId& id);
  void Insert(const storage::ObjectId& id, std::shared_ptr<const Node> node);
  uint64_t used_bytes() const;

 private:
  using Entries = std::list<std::pair<storage::ObjectId, std::shared_ptr<const Node>>>;

  const size_t capacity_;

  mutable std::mutex mutex_;
  Entries entries_;  // The latest used first.
  std::unordered_map<storage::ObjectId, Entries::iterator, storage::ObjectId::Hash> index_;
};

}  // namespace snapvm::snapshot
