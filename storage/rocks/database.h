// A RocksDB database, with the store's options, and a check of free space before each write.
// Records, the index of objects and their runs are column families with one write-ahead log, so the
// sync that makes a record durable has made every earlier object durable too.
#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "storage/store.h"

namespace snapvm::storage {

// From this size, a run's body is in a blob file, where compactions leave it alone.
inline constexpr uint64_t kMinRunBlobBytes = 4 * kKiB;

// Thread-safe.
class Database {
 public:
  enum class Durability {
    kSynced,
    kLogged,    // Durable with the next write that is synced.
    kBuffered,  // Durable with the next Flush, and in no order with other writes.
  };

  explicit Database(const StoreOptions& options);
  ~Database();

  Status Open();

  rocksdb::DB& db() const { return *db_; }
  rocksdb::ColumnFamilyHandle* records() const { return families_[0]; }
  rocksdb::ColumnFamilyHandle* objects() const { return families_[1]; }
  rocksdb::ColumnFamilyHandle* runs() const { return families_[2]; }
  const std::string& directory() const { return options_.directory; }
  DiskSpace& space() { return space_; }
  const DiskSpace& space() const { return space_; }
  uint64_t memory_bytes() const;
  uint64_t disk_bytes() const;

  Status Write(rocksdb::WriteBatch& batch, DiskSpace::Use use, Durability durability);

  // Moves the write buffers into files, so that the log can go.
  Status Flush();

  // Drops what has been deleted or replaced between two keys. An empty one sets no bound. While
  // files are kept, that would only take room, and it does nothing.
  Status Compact(rocksdb::ColumnFamilyHandle* family, std::string_view begin, std::string_view end);

  // Returns once the files that compactions have left behind are gone.
  void AwaitRemovals();

  // No file is removed while the result is held.
  Guard KeepFiles();
  bool keeps_files() const { return keep_files_count_ > 0; }

 private:
  class ErrorListener;

  // Resumes after an earlier write failure, if there was one and RocksDB can.
  Status Recover();

  const StoreOptions options_;
  const std::shared_ptr<rocksdb::Cache> cache_;
  const std::shared_ptr<ErrorListener> errors_;
  DiskSpace space_;
  std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
  std::atomic<int> keep_files_count_ = 0;
  std::atomic<bool> unthrottled_ = false;

  Mutex recovery_mutex_;                          // Lets one thread at a time recover.
  std::atomic<uint64_t> recovered_failures_ = 0;  // Changed under recovery_mutex_.
};

Status FromRocks(const rocksdb::Status& status);

}  // namespace snapvm::storage
