#include "snapshot/node.h"

#include <bit>

#include "proto/errors.h"

namespace snapvm::snapshot {
namespace {

using storage::ObjectId;

constexpr size_t kMaskBytes = kFanOut / 8;

// A node, its two keys and the links around them.
constexpr size_t kEntryBytes = sizeof(Node) + 192;

}  // namespace

std::string EncodeNode(const Node& node) {
  std::string content(kMaskBytes, '\0');
  for (size_t i = 0; i < kFanOut; ++i) {
    if (node[i].zero()) continue;
    content[i / 8] = static_cast<char>(content[i / 8] | 1 << i % 8);
    content += node[i].bytes();
  }
  return content;
}

StatusOr<Node> DecodeNode(std::string_view content) {
  size_t children = 0;
  const std::string_view mask = content.substr(0, kMaskBytes);
  for (const char byte : mask) children += std::popcount(static_cast<uint8_t>(byte));
  if (content.size() != kMaskBytes + children * ObjectId::kBytes) {
    return Error(v1::STORE_DAMAGED, "the store is damaged: a volume's tree has a malformed node");
  }
  content.remove_prefix(kMaskBytes);
  Node node;
  for (size_t i = 0; i < kFanOut; ++i) {
    if ((mask[i / 8] >> i % 8 & 1) == 0) continue;
    node[i] = ObjectId::FromBytes(content.substr(0, ObjectId::kBytes));
    content.remove_prefix(ObjectId::kBytes);
  }
  return node;
}

NodeCache::NodeCache(uint64_t capacity_bytes) : capacity_(capacity_bytes / kEntryBytes) {}

std::shared_ptr<const Node> NodeCache::Find(const ObjectId& id) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(id);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void NodeCache::Insert(const ObjectId& id, std::shared_ptr<const Node> node) {
  const std::lock_guard lock(mutex_);
  if (index_.contains(id)) return;
  entries_.emplace_front(id, std::move(node));
  index_.emplace(id, entries_.begin());
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
}

uint64_t NodeCache::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return entries_.size() * kEntryBytes;
}

}  // namespace snapvm::snapshot
