// What the store holds, counted in the same writes that change it.
#pragma once

#include <functional>

#include "base/mutex.h"
#include "snapvm/store/v1/records.pb.h"
#include "storage/rocks/database.h"

namespace snapvm::storage {

// One write to objects and runs, in the making.
class ObjectBatch {
 public:
  explicit ObjectBatch(store::v1::Totals totals) : totals_(std::move(totals)) {}

  rocksdb::WriteBatch& changes() { return changes_; }

  // No number is given twice.
  uint64_t NewRunNumber();

  // Either may be negative. A damaged object that was written again counts twice, so the totals are
  // only close.
  void Count(bool pages, int64_t objects, int64_t bytes);

 private:
  friend class RocksTotals;

  rocksdb::WriteBatch changes_;
  store::v1::Totals totals_;
};

// Thread-safe.
class RocksTotals {
 public:
  explicit RocksTotals(Database& database) : database_(database) {}

  Status Load();

  // Writes what `fill` puts into a batch, atomically, and durably with the next commit. One `fill`
  // runs at a time, and sees all that the earlier ones wrote.
  Status Write(DiskSpace::Use use, const std::function<Status(ObjectBatch&)>& fill);

  store::v1::Totals Get() const;

 private:
  Database& database_;

  mutable Mutex mutex_;
  store::v1::Totals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::storage
