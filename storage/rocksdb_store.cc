// The store on RocksDB. Objects and records are two column families with one write-ahead log, so
// the sync that makes a record durable has made every earlier object durable too.

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/table.h>
#include <rocksdb/write_buffer_manager.h>
#include <sys/statvfs.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "base/parallel.h"
#include "base/text.h"
#include "proto/errors.h"
#include "snapvm/store/v1/records.pb.h"
#include "storage/format_file.h"
#include "storage/store.h"

namespace snapvm::storage {
namespace {

constexpr char kObjectsFamily[] = "objects";
constexpr char kTotalsKey[] = "totals";

// What must be free on the volume before objects, and before records, are written. The difference
// lets a session be removed when its snapshots no longer fit.
constexpr uint64_t kFreeForObjectsBytes = 64 * kMiB;
constexpr uint64_t kFreeForRecordsBytes = 4 * kMiB;

bool HasFree(const std::string& directory, uint64_t bytes) {
  struct statvfs volume {};
  return statvfs(directory.c_str(), &volume) != 0 || volume.f_bavail * volume.f_frsize >= bytes;
}

Status StoreFull() {
  return Error(v1::STORE_FULL, "the volume that holds the store is full; make room on it");
}

// RocksDB 7.8 gets over a failed flush, but not over a failed write to its log: whatever touches
// that file next fails an assertion. So we stop short of a full volume, and watch for the rest.
class LogWatcher final : public rocksdb::EventListener {
 public:
  void OnBackgroundError(rocksdb::BackgroundErrorReason reason,
                         rocksdb::Status* /*error*/) override {
    if (reason == rocksdb::BackgroundErrorReason::kWriteCallback) log_failed = true;
  }
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* automatic) override {
    *automatic = false;
  }

  std::atomic<bool> log_failed = false;
};

Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return OkStatus();
  if (status.IsNoSpace()) return StoreFull();
  if (status.IsCorruption()) {
    return Error(v1::STORE_DAMAGED, Cat("the store is damaged: ", status.ToString()));
  }
  return absl::InternalError(Cat("the store failed: ", status.ToString()));
}

// Covers the key too, so that a record in the wrong place is noticed.
std::string Checksum(std::string_view key, std::string_view value) {
  XXH64_canonical_t digest;
  XXH64_canonicalFromHash(&digest, XXH3_64bits_withSeed(value.data(), value.size(),
                                                        XXH3_64bits(key.data(), key.size())));
  return {reinterpret_cast<const char*>(digest.digest), sizeof digest.digest};
}

std::string Seal(std::string_view key, std::string_view value) {
  return Checksum(key, value).append(value);
}

StatusOr<std::string_view> Unseal(std::string_view key, std::string_view sealed) {
  constexpr size_t kSize = sizeof(XXH64_canonical_t);
  if (sealed.size() < kSize || sealed.substr(0, kSize) != Checksum(key, sealed.substr(kSize))) {
    return Error(v1::STORE_DAMAGED,
                 Cat("the store is damaged: record ", Quoted(key), " fails its checksum"));
  }
  return sealed.substr(kSize);
}

rocksdb::ColumnFamilyOptions FamilyOptions(const std::shared_ptr<rocksdb::Cache>& cache) {
  // Indexes and filters live in the cache, in small parts, so that its size bounds them however
  // large the store grows.
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = cache;
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.checksum = rocksdb::kXXH3;

  rocksdb::ColumnFamilyOptions family;
  family.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  family.write_buffer_size = std::min<uint64_t>(cache->GetCapacity() / 6, 64 * kMiB);
  family.max_write_buffer_number = 3;
  family.level_compaction_dynamic_level_bytes = true;
  family.compression = rocksdb::kZSTD;
  return family;
}

rocksdb::ColumnFamilyOptions ObjectOptions(const std::shared_ptr<rocksdb::Cache>& cache) {
  rocksdb::ColumnFamilyOptions family = FamilyOptions(cache);
  family.compression = rocksdb::kNoCompression;  // Objects arrive compressed.
  // Keys are random, so every compaction rewrites them all. Values in blob files stay put.
  family.enable_blob_files = true;
  family.min_blob_size = 256;
  // Most look-ups ask whether a page is new, and most pages are.
  family.memtable_whole_key_filtering = true;
  family.memtable_prefix_bloom_size_ratio = 0.01;
  return family;
}

class RocksRecords final : public RecordReader {
 public:
  // Owns `instant`. Without one, each call sees the latest records.
  RocksRecords(rocksdb::DB& db, const rocksdb::Snapshot* instant) : db_(db) {
    options_.snapshot = instant;
  }
  RocksRecords(const RocksRecords&) = delete;
  RocksRecords& operator=(const RocksRecords&) = delete;
  ~RocksRecords() override {
    if (options_.snapshot != nullptr) db_.ReleaseSnapshot(options_.snapshot);
  }

  StatusOr<std::optional<std::string>> Read(std::string_view key) const override {
    std::string sealed;
    const rocksdb::Status status = db_.Get(options_, key, &sealed);
    if (status.IsNotFound()) return std::nullopt;
    RETURN_IF_ERROR(FromRocks(status));
    ASSIGN_OR_RETURN(const std::string_view value, Unseal(key, sealed));
    return std::string(value);
  }

  Status Scan(std::string_view prefix, std::string_view after,
              const Visitor& visit) const override {
    const std::unique_ptr<rocksdb::Iterator> cursor(db_.NewIterator(options_));
    const std::string first = Cat(prefix, after) + '\0';
    for (cursor->Seek(first); cursor->Valid(); cursor->Next()) {
      const std::string_view key = cursor->key().ToStringView();
      if (!key.starts_with(prefix)) break;
      ASSIGN_OR_RETURN(const std::string_view value, Unseal(key, cursor->value().ToStringView()));
      ASSIGN_OR_RETURN(const bool go_on, visit(key.substr(prefix.size()), value));
      if (!go_on) break;
    }
    return FromRocks(cursor->status());
  }

 private:
  rocksdb::DB& db_;
  rocksdb::ReadOptions options_;
};

class RocksStore final : public Store {
 public:
  explicit RocksStore(const StoreOptions& options)
      : directory_(options.directory), cache_(rocksdb::NewLRUCache(options.memory_bytes)) {}

  ~RocksStore() override {
    if (db_ == nullptr) return;
    if (watcher_->log_failed) {
      std::ignore = db_.release();  // Closing would touch the log.
      return;
    }
    // Not needed for safety, but it spares the next start the replay of the log.
    if (HasFree(directory_, cache_->GetCapacity()))
      db_->Flush(rocksdb::FlushOptions(), families_).PermitUncheckedError();
    for (auto* family : families_) db_->DestroyColumnFamilyHandle(family).PermitUncheckedError();
  }

  Status Open() {
    rocksdb::DBOptions options;
    options.create_if_missing = true;
    options.create_missing_column_families = true;
    options.write_buffer_manager =
        std::make_shared<rocksdb::WriteBufferManager>(cache_->GetCapacity() / 2, cache_);
    options.max_background_jobs = static_cast<int>(std::clamp<size_t>(CoreCount(), 2, 8));
    options.max_open_files = 2048;
    options.max_total_wal_size = 128 * kMiB;
    options.avoid_unnecessary_blocking_io = true;
    // A torn end of the log was never acknowledged. Damage before the end may have been, and must
    // not be dropped in silence as it is by default.
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
    options.info_log_level = rocksdb::WARN_LEVEL;
    options.keep_log_file_num = 2;
    options.max_log_file_size = kMiB;
    options.stats_dump_period_sec = 0;
    options.listeners = {watcher_};

    rocksdb::DB* db = nullptr;
    RETURN_IF_ERROR(
        FromRocks(rocksdb::DB::Open(options, directory_,
                                    {{rocksdb::kDefaultColumnFamilyName, FamilyOptions(cache_)},
                                     {kObjectsFamily, ObjectOptions(cache_)}},
                                    &families_, &db)));
    db_.reset(db);
    ASSIGN_OR_RETURN(const std::optional<std::string> totals, Read(kTotalsKey));
    if (totals && !totals_.ParseFromString(*totals)) {
      return Error(v1::STORE_DAMAGED, "the store is damaged: its totals cannot be read");
    }
    return OkStatus();
  }

  StatusOr<uint64_t> Put(std::span<const Object> objects) override {
    std::vector<Candidate> candidates;
    std::unordered_set<ObjectId, ObjectId::Hash> seen;
    for (const Object& object : objects) {
      if (!object.id.zero() && seen.insert(object.id).second) candidates.push_back({&object, {}});
    }
    const uint64_t puts_before = puts_;
    ParallelFor(candidates.size(), ThreadsFor(candidates.size()), [&](size_t i) {
      const Object& object = *candidates[i].object;
      if (!Has(object.id)) candidates[i].value = EncodeObject(object.content);
    });

    const std::lock_guard lock(put_mutex_);
    // Another thread may have added some of these meanwhile. Only the totals would mind.
    const bool raced = puts_ != puts_before;
    store::v1::Totals totals = totals_;
    rocksdb::WriteBatch batch;
    uint64_t added_bytes = 0;
    for (const auto& [object, value] : candidates) {
      if (value.empty() || (raced && Has(object->id))) continue;
      RETURN_IF_ERROR(FromRocks(batch.Put(object_family(), object->id.bytes(), value)));
      added_bytes += ObjectId::kBytes + value.size();
      if (object->content.size() == kPageBytes) {
        totals.set_pages(totals.pages() + 1);
        totals.set_page_bytes(totals.page_bytes() + value.size());
      } else {
        totals.set_nodes(totals.nodes() + 1);
        totals.set_node_bytes(totals.node_bytes() + value.size());
      }
    }
    if (added_bytes == 0) return 0;
    RETURN_IF_ERROR(FromRocks(batch.Put(kTotalsKey, Seal(kTotalsKey, totals.SerializeAsString()))));
    RETURN_IF_ERROR(Write(batch, /*sync=*/false));
    totals_ = totals;
    ++puts_;
    return added_bytes;
  }

  StatusOr<std::string> Get(const ObjectId& id) const override {
    rocksdb::PinnableSlice value;
    const rocksdb::Status status = db_->Get({}, object_family(), id.bytes(), &value);
    if (status.IsNotFound()) {
      return Error(v1::STORE_DAMAGED,
                   Cat("the store is damaged: page ", Hex(id.bytes()), " is missing"));
    }
    RETURN_IF_ERROR(FromRocks(status));
    StatusOr<std::string> content = DecodeObject(id, value.ToStringView());
    if (content.ok() && content->size() == kPageBytes) ++pages_read_;
    return content;
  }

  Status Commit(const Batch& changes) override {
    rocksdb::WriteBatch batch;
    for (const auto& [key, value] : changes) {
      RETURN_IF_ERROR(FromRocks(value ? batch.Put(key, Seal(key, *value)) : batch.Delete(key)));
    }
    return Write(batch, /*sync=*/true);
  }

  StatusOr<std::optional<std::string>> Read(std::string_view key) const override {
    return RocksRecords(*db_, nullptr).Read(key);
  }

  Status Scan(std::string_view prefix, std::string_view after,
              const Visitor& visit) const override {
    return RocksRecords(*db_, nullptr).Scan(prefix, after, visit);
  }

  std::unique_ptr<RecordReader> View() const override {
    return std::make_unique<RocksRecords>(*db_, db_->GetSnapshot());
  }

  StoreStats Stats() const override {
    StoreStats stats{.memory_bytes = cache_->GetUsage(), .pages_read = pages_read_};
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(directory_, error)) {
      // A compaction may remove a file while we look.
      const uint64_t size = entry.file_size(error);
      if (!error) stats.disk_bytes += size;
    }
    const std::lock_guard lock(put_mutex_);
    stats.pages = totals_.pages();
    stats.page_bytes = totals_.page_bytes();
    stats.index_bytes =
        totals_.node_bytes() + (totals_.pages() + totals_.nodes()) * ObjectId::kBytes;
    return stats;
  }

 private:
  struct Candidate {
    const Object* object;
    std::string value;  // Empty if the store has the object.
  };

  rocksdb::ColumnFamilyHandle* object_family() const { return families_[1]; }

  // An object that cannot be read counts as missing, so that a good copy replaces it.
  bool Has(const ObjectId& id) const {
    rocksdb::PinnableSlice value;
    return db_->Get({}, object_family(), id.bytes(), &value).ok();
  }

  Status Write(rocksdb::WriteBatch& batch, bool sync) {
    const uint64_t reserve = sync ? kFreeForRecordsBytes : kFreeForObjectsBytes;
    if (!HasFree(directory_, reserve + batch.GetDataSize())) return StoreFull();
    if (watcher_->log_failed) {
      return absl::InternalError(
          "a write to the store's log has failed; mend the cause, which the daemon's log names, "
          "and restart snapvmd");
    }
    // After a failed flush RocksDB refuses all writes until it is told to try again.
    if (write_failed_.exchange(false)) db_->Resume().PermitUncheckedError();
    rocksdb::WriteOptions options;
    options.sync = sync;
    const rocksdb::Status status = db_->Write(options, &batch);
    if (!status.ok()) write_failed_ = true;
    return FromRocks(status);
  }

  const std::string directory_;
  const std::shared_ptr<rocksdb::Cache> cache_;
  const std::shared_ptr<LogWatcher> watcher_ = std::make_shared<LogWatcher>();
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
  mutable std::atomic<uint64_t> pages_read_ = 0;
  std::atomic<bool> write_failed_ = false;

  mutable std::mutex put_mutex_;
  std::atomic<uint64_t> puts_ = 0;  // Changed under put_mutex_.
  store::v1::Totals totals_;
};

}  // namespace

Status CheckScratchRoom(const std::string& directory, uint64_t bytes) {
  return HasFree(directory, kFreeForObjectsBytes + bytes) ? OkStatus() : StoreFull();
}

Status ExplainScratchError(const Status& status) {
  return ErrnoOf(status) == ENOSPC || ErrnoOf(status) == EDQUOT ? StoreFull() : status;
}

StatusOr<std::unique_ptr<Store>> Store::Open(const StoreOptions& options) {
  if (options.memory_bytes < kMinStoreMemoryBytes) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("the store needs at least ", FormatSize(kMinStoreMemoryBytes), " of memory"));
  }
  RETURN_IF_ERROR(CheckOrWriteFormat(options.directory));
  auto store = std::make_unique<RocksStore>(options);
  RETURN_IF_ERROR(store->Open());
  return store;
}

}  // namespace snapvm::storage
