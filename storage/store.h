// The one place where anything is kept: objects by content, and records by key.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "base/units.h"
#include "storage/disk_space.h"
#include "storage/guards.h"
#include "storage/object.h"

namespace rocksdb {
class FileSystem;
}

namespace snapvm::storage {

class Upkeep;

// The format that this release writes, and the newest that it opens. See storage/README.md.
inline constexpr uint32_t kFormatVersion = 2;

inline constexpr uint64_t kMinStoreMemoryBytes = 16 * kMiB;

struct StoreOptions {
  std::string directory;
  // For caches and write buffers together.
  uint64_t memory_bytes = 256 * kMiB;
  // Of its volume, kept for removal and collection.
  uint64_t reserve_bytes = 0;
  int max_open_files = 2048;
  // For tests that make I/O fail. Null: the host's.
  std::shared_ptr<rocksdb::FileSystem> file_system;
};

// Changes to records that take effect together or not at all. No value means removal.
using Batch = std::map<std::string, std::optional<std::string>>;

struct StoreStats {
  uint64_t pages = 0;       // Distinct pages.
  uint64_t page_bytes = 0;  // Their values in the index, and their runs.
  uint64_t nodes = 0;
  uint64_t index_bytes = 0;  // Nodes, and the keys of all objects.
  uint64_t disk_bytes = 0;
  uint64_t free_bytes = 0;  // Of its volume, beside the reserve.
  uint64_t memory_bytes = 0;
  // Since it was opened.
  uint64_t pages_read = 0;
  uint64_t removals = 0;  // Commits that removed a record.
};

// What an object takes in a store depends on what else is there. So quotas count what it would take
// alone, which tells a tenant nothing of the others. That costs one more compression.
enum class Sizing { kStoredOnly, kAlsoAlone };

// How pages that are read are checked against their ids.
enum class Check {
  kHash,
  // Or against a checksum that was taken with the hash, where there is one. That finds damage as
  // surely, at a twentieth of the cost, but not a forgery by somebody who can write the store.
  kChecksum,
};

// What some objects take, with their keys.
struct PutSizes {
  uint64_t added_bytes = 0;  // To the store.
  uint64_t alone_bytes = 0;  // With Sizing::kAlsoAlone: of all of them, each compressed by itself.
};

// Reads records. Thread-safe.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // A record's value, or nothing if there is no such key.
  virtual StatusOr<std::optional<std::string>> Read(std::string_view key) const = 0;

  // Visits, in order and as of one instant, the records whose keys begin with `prefix` and go on
  // with something after `after`. The visitor gets that remainder, and returns whether to go on.
  using Visitor = std::function<StatusOr<bool>(std::string_view rest, std::string_view value)>;
  virtual Status Scan(std::string_view prefix, std::string_view after,
                      const Visitor& visit) const = 0;

  // The same for keys alone, so that a record which fails its checksum does not end it.
  virtual Status ScanKeys(std::string_view prefix,
                          const std::function<Status(std::string_view rest)>& visit) const = 0;
};

// Thread-safe. Reads fail with STORE_DAMAGED rather than return what was not written. Writes fail
// with STORE_FULL when the volume nearly is, and change nothing.
class Store : public RecordReader {
 public:
  // Makes the store if the directory is missing or empty. STORE_TOO_NEW if its format is.
  static StatusOr<std::unique_ptr<Store>> Open(const StoreOptions& options);

  // Adds the objects that the store lacks. They can be read
  // at once, and are durable no later than the next Commit: a record never outlives what it names.
  // The calling thread compresses them, so whoever has many calls this from several. The caller
  // holds a guard until they are named by a record, or pinned.
  // Pages that follow one another here are compressed together, and are quickest to read together.
  virtual StatusOr<PutSizes> Put(std::span<const Object> objects, Sizing sizing) = 0;
  StatusOr<PutSizes> Put(std::span<const Object> objects) {
    return Put(objects, Sizing::kStoredOnly);
  }

  // An object's content, checked against its id.
  virtual StatusOr<std::string> Get(const ObjectId& id) const = 0;

  // The same for many pages, into a buffer that has room for all. None of the ids is zero.
  virtual Status GetPages(std::span<const ObjectId> ids, std::span<char> pages, Check check) const;

  // Atomic, and durable when it returns. One that removes a record may use the reserve.
  virtual Status Commit(const Batch& batch) = 0;

  // While it is held, no collection deletes an object that is put, or that a record names at any
  // time meanwhile. Collections wait for it, so it is for work that soon ends. It must not outlive
  // the store.
  virtual Guard TakeGuard() const = 0;

  // The records as they are now, whatever is committed later. It holds a guard.
  virtual std::unique_ptr<RecordReader> View() const = 0;

  virtual Upkeep& upkeep() const = 0;

  virtual StoreStats Stats() const = 0;
};

}  // namespace snapvm::storage
