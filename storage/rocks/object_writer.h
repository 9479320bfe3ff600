// Adds objects to the store, in runs, and takes them out of its index.
#pragma once

#include <atomic>
#include <deque>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "base/mutex.h"
#include "storage/rocks/delta_bases.h"
#include "storage/rocks/inventory.h"

namespace snapvm::storage {

// Thread-safe.
class ObjectWriter {
 public:
  ObjectWriter(Database& database, RocksTotals& totals, RocksRuns& runs, RocksObjects& objects,
               DeltaBases& bases)
      : database_(database), totals_(totals), runs_(runs), objects_(objects), bases_(bases) {}

  // As in Store and Upkeep.
  StatusOr<PutSizes> Put(std::span<const Object> objects, Sizing sizing);
  Guard MarkWrites(Marks& marks);

  // Adds to `garbage` those that have not been marked by now. Unless `dry_run`, their ids then name
  // nothing, and their slots are left for CollectRuns.
  Status DeleteUnmarked(std::span<const Location> locations, const Marks& marks, bool dry_run,
                        Garbage& garbage);

 private:
  using IdSet = absl::flat_hash_set<ObjectId, ObjectId::Hash>;
  class Packer;

  StatusOr<uint64_t> Write(Packer& packer, uint64_t puts_before, IdSet ids);
  bool AddedSince(uint64_t puts, const ObjectId& id) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(put_mutex_);
  bool IsPage(const Location& location) const;

  Database& database_;
  RocksTotals& totals_;
  RocksRuns& runs_;
  RocksObjects& objects_;
  DeltaBases& bases_;

  Mutex marks_mutex_;  // Held across a deletion.
  Marks* marks_ ABSL_GUARDED_BY(marks_mutex_) = nullptr;

  mutable Mutex put_mutex_;
  std::atomic<uint64_t> puts_ = 0;  // Changed under put_mutex_.
  // What the latest of them were given, oldest first.
  std::deque<IdSet> recent_puts_ ABSL_GUARDED_BY(put_mutex_);
};

}  // namespace snapvm::storage
