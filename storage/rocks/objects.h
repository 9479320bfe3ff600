// Stores objects in RocksDB, and keeps their totals.
#pragma once

#include <atomic>
#include <deque>
#include <span>
#include <unordered_set>

#include "base/mutex.h"
#include "snapvm/store/v1/records.pb.h"
#include "storage/rocks/inventory.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// Thread-safe.
class RocksObjects {
 public:
  explicit RocksObjects(Database& database) : database_(database) {}

  Status LoadTotals();

  // As in Store and Upkeep.
  StatusOr<PutSizes> Put(std::span<const Object> objects);
  StatusOr<std::string> Get(const ObjectId& id) const;
  Guard MarkWrites(Marks& marks);

  // Unlike FindLocation, it never finds an object that is still being written.
  bool Has(const ObjectId& id) const;

  void set_source(ObjectSource* source) { source_ = source; }
  // Null unless it is active.
  ObjectSource* source() const {
    return source_ != nullptr && source_->active() ? source_ : nullptr;
  }

  // Deletes those that have not been marked by now, and adds them to `garbage`.
  Status DeleteUnmarked(std::span<const Location> locations, Garbage& garbage);

  // Fills in what it knows.
  void Describe(StoreStats& stats) const;

 private:
  using IdSet = std::unordered_set<ObjectId, ObjectId::Hash>;

  // The size of its value, if Has.
  std::optional<uint64_t> SizeOf(const ObjectId& id) const;
  bool IsPage(const Location& location) const;
  bool AddedSince(uint64_t puts, const ObjectId& id) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(put_mutex_);
  Status WriteWithTotals(rocksdb::WriteBatch& batch, const store::v1::Totals& totals,
                         DiskSpace::Use use) ABSL_EXCLUSIVE_LOCKS_REQUIRED(put_mutex_);

  Database& database_;
  ObjectSource* source_ = nullptr;
  mutable std::atomic<uint64_t> pages_read_ = 0;

  Mutex marks_mutex_ ABSL_ACQUIRED_BEFORE(put_mutex_);  // Held across a deletion.
  Marks* marks_ ABSL_GUARDED_BY(marks_mutex_) = nullptr;

  mutable Mutex put_mutex_;
  std::atomic<uint64_t> puts_ = 0;  // Changed under put_mutex_.
  std::deque<IdSet> recent_puts_
      ABSL_GUARDED_BY(put_mutex_);  // What the latest of them were given, oldest first.
  store::v1::Totals totals_ ABSL_GUARDED_BY(put_mutex_);
};

}  // namespace snapvm::storage
