// Keeps runs in RocksDB, and follows their chains of deltas.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "storage/lru_cache.h"
#include "storage/rocks/totals.h"
#include "storage/run.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// An object, and how it is stored.
struct Version {
  std::string content;
  Place place;
  Place root;  // The whole object at the end of its chain: itself, if it is no delta.
  int chain_length = 0;
};

// Thread-safe.
class RocksRuns {
 public:
  RocksRuns(Database& database, uint64_t cache_bytes)
      : database_(database), runs_(cache_bytes * 7 / 8), located_(cache_bytes / 8) {}

  StatusOr<std::shared_ptr<const Run>> Load(uint64_t number);
  StatusOr<Version> Read(Place place);

  // For a run that is unlikely to be read again soon.
  void Evict(uint64_t number) { runs_.Erase(number); }

  // Appends the slot and each of its bases, if their files are there. It reads no body.
  Status Locate(Place place, std::vector<StoredPart>& parts);

  // Visits the runs from `first` to `last`, which may be the lower, until `visit` returns false.
  using Visitor = std::function<StatusOr<bool>(uint64_t number, const RunHeader& header)>;
  Status ScanHeaders(uint64_t first, uint64_t last, const Visitor& visit) const;

  // Both count the bytes, and Put returns them. To replace a run, delete it first.
  StatusOr<uint64_t> Put(ObjectBatch& batch, uint64_t number, const EncodedRun& run) const;
  Status Delete(ObjectBatch& batch, uint64_t number, const RunHeader& header) const;

  // Runs are changed and deleted only by a `write` that is passed here. A read that overlaps one
  // may fail with STORE_DAMAGED. So after a failure, it asks whether the count has moved since it
  // began, and if so it begins again.
  Status Rewrite(const std::function<Status()>& write);
  uint64_t rewrites() const { return rewrites_; }
  bool RewrittenSince(uint64_t rewrites);

  void DropCaches();

  uint64_t cached_bytes() const { return runs_.used_bytes() + located_.used_bytes(); }

 private:
  StatusOr<RunHeader> ReadHeader(uint64_t number) const;
  StatusOr<std::shared_ptr<const RunHeader>> LocateRun(uint64_t number);

  Database& database_;

  // Held throughout a rewrite, so that a reader who met one can wait for its end.
  Mutex rewrite_mutex_ ABSL_ACQUIRED_BEFORE(insert_mutex_);
  std::atomic<uint64_t> rewrites_ = 0;  // That have ended. Changed under rewrite_mutex_.

  // So that nothing which was read before DropCaches enters a cache after it.
  Mutex insert_mutex_;
  std::atomic<uint64_t> drops_ = 0;  // Changed under insert_mutex_.
  LruCache<uint64_t, Run> runs_;
  LruCache<uint64_t, RunHeader> located_;
};

}  // namespace snapvm::storage
