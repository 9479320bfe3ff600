// The values that were used last, up to a number of bytes.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"

namespace snapvm::storage {

// Thread-safe.
template <typename Key, typename Value, typename Hash = absl::Hash<Key>>
class LruCache {
 public:
  explicit LruCache(uint64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // Null if it is not here.
  std::shared_ptr<const Value> Find(const Key& key) {
    const MutexLock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // `heap_bytes` is what the value owns outside itself.
  void Insert(const Key& key, std::shared_ptr<const Value> value, uint64_t heap_bytes = 0) {
    const MutexLock lock(mutex_);
    Remove(key);
    entries_.push_front({key, std::move(value), kEntryBytes + heap_bytes});
    index_.emplace(key, entries_.begin());
    used_bytes_ += entries_.front().bytes;
    while (used_bytes_ > capacity_bytes_) Remove(entries_.back().key);
  }

  void Erase(const Key& key) {
    const MutexLock lock(mutex_);
    Remove(key);
  }

  void Clear() {
    const MutexLock lock(mutex_);
    index_.clear();
    entries_.clear();
    used_bytes_ = 0;
  }

  uint64_t used_bytes() const {
    const MutexLock lock(mutex_);
    return used_bytes_;
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Value> value;
    uint64_t bytes = 0;
  };

  // A value, its two keys and the links around them.
  static constexpr size_t kEntryBytes = sizeof(Value) + 2 * sizeof(Key) + 128;

  void Remove(Key key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    used_bytes_ -= found->second->bytes;
    entries_.erase(found->second);
    index_.erase(found);
  }

  const uint64_t capacity_bytes_;

  mutable Mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // The latest used first.
  absl::flat_hash_map<Key, typename std::list<Entry>::iterator, Hash> index_
      ABSL_GUARDED_BY(mutex_);
  uint64_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::storage
