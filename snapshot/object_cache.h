// The objects that were used last, in the form in which they are used.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/mutex.h"
#include "storage/object.h"

namespace snapvm::snapshot {

// Thread-safe.
template <typename Value>
class ObjectCache {
 public:
  explicit ObjectCache(uint64_t capacity_bytes) : capacity_(capacity_bytes / kEntryBytes) {}

  // Null if it is not here.
  std::shared_ptr<const Value> Find(const storage::ObjectId& id) {
    const MutexLock lock(mutex_);
    const auto found = index_.find(id);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void Insert(const storage::ObjectId& id, std::shared_ptr<const Value> value) {
    const MutexLock lock(mutex_);
    if (index_.contains(id)) return;
    entries_.emplace_front(id, std::move(value));
    index_.emplace(id, entries_.begin());
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
  }

  uint64_t used_bytes() const {
    const MutexLock lock(mutex_);
    return entries_.size() * kEntryBytes;
  }

 private:
  using Entries = std::list<std::pair<storage::ObjectId, std::shared_ptr<const Value>>>;

  // A value, its two keys and the links around them.
  static constexpr size_t kEntryBytes = sizeof(Value) + 192;

  const size_t capacity_;

  mutable Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // The latest used first.
  std::unordered_map<storage::ObjectId, typename Entries::iterator, storage::ObjectId::Hash> index_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::snapshot
