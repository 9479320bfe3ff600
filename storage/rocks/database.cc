#include "storage/rocks/database.h"

#include <rocksdb/cache.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/perf_level.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/write_buffer_manager.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "proto/errors.h"
#include "storage/format_file.h"
#include "storage/rocks/sync_marks.h"

namespace snapvm::storage {
namespace {

constexpr char kObjectsFamily[] = "objects";
constexpr char kRunsFamily[] = "runs";

struct Abandoned {
  std::unique_ptr<rocksdb::Env> env;
  std::unique_ptr<rocksdb::DB> db;
  std::vector<rocksdb::ColumnFamilyHandle*> families;
  Abandoned* earlier = nullptr;
};

rocksdb::ColumnFamilyOptions FamilyOptions(const std::shared_ptr<rocksdb::Cache>& cache) {
  // Indexes and filters live in the cache, in small parts, so that its size bounds them however
  // large the store grows.
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = cache;
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  // Every look-up asks each of these files, and they are few.
  table.pin_l0_filter_and_index_blocks_in_cache = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.checksum = rocksdb::kXXH3;

  rocksdb::ColumnFamilyOptions family;
  family.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  family.write_buffer_size = std::min<uint64_t>(cache->GetCapacity() / 6, 64 * kMiB);
  family.max_write_buffer_number = 3;
  family.level_compaction_dynamic_level_bytes = true;
  family.compression = rocksdb::kZSTD;
  // So that one compaction fits into the reserve.
  family.target_file_size_base = 16 * kMiB;
  family.max_bytes_for_level_base = 64 * kMiB;
  family.max_compaction_bytes = kReserveBytes / 2;
  return family;
}

rocksdb::ColumnFamilyOptions ObjectOptions(const std::shared_ptr<rocksdb::Cache>& cache) {
  rocksdb::ColumnFamilyOptions family = FamilyOptions(cache);
  family.compression = rocksdb::kNoCompression;  // Keys are hashes.
  // For the objects of format 1, which are under their ids.
  family.enable_blob_files = true;
  family.min_blob_size = 256;
  // Most look-ups ask whether a page is new, and most pages are.
  family.memtable_whole_key_filtering = true;
  family.memtable_prefix_bloom_size_ratio = 0.01;
  // An insertion then searches only among the ids with its first byte.
  family.memtable_insert_with_hint_prefix_extractor.reset(rocksdb::NewCappedPrefixTransform(1));
  return family;
}

rocksdb::ColumnFamilyOptions RunOptions(const std::shared_ptr<rocksdb::Cache>& cache) {
  rocksdb::ColumnFamilyOptions family = FamilyOptions(cache);
  family.compression = rocksdb::kNoCompression;  // Runs arrive compressed.
  family.enable_blob_files = true;
  family.min_blob_size = kMinRunBlobBytes;
  return family;
}

}  // namespace

// RocksDB refuses writes after any failure until it is told to resume, and after most for good. But
// a file that could not be written is simply written again, unless it is the log: there, nobody
// knows what is durable until it has been read anew, and whatever touches that file next fails an
// assertion in version 7.8. So we stop short of a full volume, and watch for the rest.
class Database::ErrorListener final : public rocksdb::EventListener {
 public:
  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* error) override {
    using Reason = rocksdb::BackgroundErrorReason;
    if (reason == Reason::kCompaction && !error->IsNoSpace()) {
      // It has changed nothing, and one file that cannot be read must not stop every session.
      if (!compaction_failed.exchange(true)) {
        Log(LogLevel::kError, FromRocks(*error).message(), "; run 'snapctl fsck'");
      }
      *error = rocksdb::Status::OK();
      return;
    }
    Log(LogLevel::kError, FromRocks(*error).message());
    if (reason == Reason::kWriteCallback || reason == Reason::kMemTable || !error->IsIOError()) {
      needs_restart = true;
    } else {
      *error = rocksdb::Status(*error, rocksdb::Status::Severity::kHardError);
      ++failures;
    }
  }
  bool ShouldBeNotifiedOnFileIO() override { return true; }
  void OnIOError(const rocksdb::IOErrorInfo& error) override {
    if (error.file_path.ends_with(".log")) needs_restart = true;
  }
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* automatic) override {
    *automatic = false;
  }

  std::atomic<bool> needs_restart = false;
  std::atomic<uint64_t> failures = 0;  // Of those that Resume gets over.
  std::atomic<bool> compaction_failed = false;
};

Database::Database(const StoreOptions& options)
    : options_(options),
      cache_(rocksdb::NewLRUCache(options.memory_bytes)),
      errors_(std::make_shared<ErrorListener>()),
      space_(options.directory, options.reserve_bytes) {}

Database::~Database() {
  if (db_ == nullptr) return;
  if (errors_->needs_restart) {
    // Closing would touch the log. It stays within reach, so that it is not taken for a leak.
    static std::atomic<Abandoned*> abandoned = nullptr;
    db_->PauseBackgroundWork().PermitUncheckedError();
    Abandoned* const remains = std::make_unique<Abandoned>().release();
    *remains = {std::move(env_), std::move(db_), families_};
    remains->earlier = abandoned.exchange(remains);
    return;
  }
  // Not needed for safety, but it spares the next start the replay of the log.
  const auto reserve = space_.OpenReserve(kReserveBytes);
  if (space_.free_bytes() >= std::min(cache_->GetCapacity(), kReserveBytes)) Flush().IgnoreError();
  for (auto* family : families_) db_->DestroyColumnFamilyHandle(family).PermitUncheckedError();
}

Status Database::Open() {
  rocksdb::DBOptions options;
  options.create_if_missing = true;
  options.create_missing_column_families = true;
  options.write_buffer_manager =
      std::make_shared<rocksdb::WriteBufferManager>(cache_->GetCapacity() / 2, cache_);
  options.max_background_jobs = static_cast<int>(std::clamp<size_t>(CoreCount(), 2, 8));
  options.max_open_files = options_.max_open_files;
  options.max_total_wal_size = 128 * kMiB;
  // So that a large step is on its way to the disk before its commit waits for it.
  options.wal_bytes_per_sync = kMiB;
  options.avoid_unnecessary_blocking_io = true;
  // This is for a log without a mark. Its torn end was never acknowledged. Damage before the end
  // may have been, and must not be dropped in silence as it is by default.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.keep_log_file_num = 2;
  options.max_log_file_size = kMiB;
  options.stats_dump_period_sec = 0;
  options.listeners = {errors_};
  options.max_bgerror_resume_count = 0;
  const std::shared_ptr<rocksdb::FileSystem> files =
      options_.file_system != nullptr ? options_.file_system : rocksdb::FileSystem::Default();
  env_ = rocksdb::NewCompositeEnv(WithSyncMarks(files));
  options.env = env_.get();

  RETURN_IF_ERROR(FromRocks(DropUnsyncedWrites(*files, directory())));
  RETURN_IF_ERROR(RaiseFormat(directory()));
  rocksdb::DB* db = nullptr;
  const auto open = [&] {
    return rocksdb::DB::Open(options, directory(),
                             {{rocksdb::kDefaultColumnFamilyName, FamilyOptions(cache_)},
                              {kObjectsFamily, ObjectOptions(cache_)},
                              {kRunsFamily, RunOptions(cache_)}},
                             &families_, &db);
  };
  rocksdb::Status opened = open();
  if (opened.IsCorruption() && DropZerosOfUnmarkedLog(*files, directory())) opened = open();
  RETURN_IF_ERROR(FromRocks(opened));
  db_.reset(db);
  space_.Check(DiskSpace::Use::kRecords, 0).IgnoreError();  // Takes the reserve, if there is room.
  return OkStatus();
}

uint64_t Database::memory_bytes() const { return cache_->GetUsage(); }

uint64_t Database::disk_bytes() const {
  uint64_t bytes = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory(), error)) {
    // A compaction may remove a file while we look.
    const uint64_t size = entry.file_size(error);
    if (!error) bytes += size;
  }
  return bytes;
}

Status Database::Write(rocksdb::WriteBatch& batch, DiskSpace::Use use, Durability durability) {
  const auto reserve =
      use == DiskSpace::Use::kFreeing ? space_.OpenReserve(batch.GetDataSize()) : nullptr;
  RETURN_IF_ERROR(space_.Check(use, batch.GetDataSize()));
  RETURN_IF_ERROR(Recover());
  // By default each thread counts its comparisons, which takes a fifth of a write.
  rocksdb::SetPerfLevel(rocksdb::PerfLevel::kDisable);
  rocksdb::WriteOptions options;
  options.sync = durability == Durability::kSynced;
  options.disableWAL = durability == Durability::kBuffered;
  return FromRocks(db_->Write(options, &batch));
}

Status Database::Flush() {
  RETURN_IF_ERROR(Recover());
  return FromRocks(db_->Flush(rocksdb::FlushOptions(), families_));
}

Status Database::Compact(rocksdb::ColumnFamilyHandle* family, std::string_view begin,
                         std::string_view end) {
  if (keeps_files()) return OkStatus();
  RETURN_IF_ERROR(Recover());
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  const rocksdb::Slice first(begin);
  const rocksdb::Slice last(end);
  return FromRocks(db_->CompactRange(options, family, begin.empty() ? nullptr : &first,
                                     end.empty() ? nullptr : &last));
}

Status Database::Recover() {
  if (errors_->compaction_failed && !unthrottled_.exchange(true)) {
    // Writes wait for compactions that have fallen behind, and this one may never succeed.
    for (auto* family : families_) {
      db_->SetOptions(family, {{"level0_slowdown_writes_trigger", "1000000"},
                               {"level0_stop_writes_trigger", "1000000"},
                               {"soft_pending_compaction_bytes_limit", "0"},
                               {"hard_pending_compaction_bytes_limit", "0"}})
          .PermitUncheckedError();
    }
  }
  if (errors_->failures == recovered_failures_ && !errors_->needs_restart) return OkStatus();
  const MutexLock lock(recovery_mutex_);
  if (errors_->needs_restart) {
    return absl::InternalError(
        "a write to the store's log has failed; mend the cause, which the daemon's log names, and "
        "restart snapvmd");
  }
  const uint64_t failures = errors_->failures;
  if (failures == recovered_failures_) return OkStatus();
  const auto reserve = space_.OpenReserve(kReserveBytes);
  RETURN_IF_ERROR(FromRocks(db_->Resume()));
  recovered_failures_ = failures;
  return OkStatus();
}

void Database::AwaitRemovals() {
  // While removals are off, listing the logs waits for those under way. Turning them on does the
  // rest.
  db_->DisableFileDeletions().PermitUncheckedError();
  rocksdb::VectorLogPtr logs;
  db_->GetSortedWalFiles(logs).PermitUncheckedError();
  db_->EnableFileDeletions(/*force=*/false).PermitUncheckedError();
}

Guard Database::KeepFiles() {
  db_->DisableFileDeletions().PermitUncheckedError();
  ++keep_files_count_;
  return {this, [this](const void*) {
            --keep_files_count_;
            db_->EnableFileDeletions(/*force=*/false).PermitUncheckedError();
          }};
}

Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return OkStatus();
  if (status.IsNoSpace()) return StoreFull();
  if (status.IsCorruption()) {
    return Error(v1::STORE_DAMAGED, Cat("the store is damaged: ", status.ToString()));
  }
  return absl::InternalError(Cat("the store failed: ", status.ToString()));
}

}  // namespace snapvm::storage
