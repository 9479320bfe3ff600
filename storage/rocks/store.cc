// The store on RocksDB: its parts put together.

#include "storage/store.h"

#include <atomic>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/format_file.h"
#include "storage/rocks/records.h"
#include "storage/rocks/upkeep.h"

namespace snapvm::storage {
namespace {

class RocksStore final : public Store {
 public:
  explicit RocksStore(const StoreOptions& options) : database_(options) {}

  Status Open() {
    RETURN_IF_ERROR(database_.Open());
    return objects_.LoadTotals();
  }

  StatusOr<PutSizes> Put(std::span<const Object> objects, Sizing) override {
    return objects_.Put(objects);
  }

  StatusOr<std::string> Get(const ObjectId& id) const override { return objects_.Get(id); }

  Status Commit(const Batch& changes) override {
    rocksdb::WriteBatch batch;
    for (const auto& [key, value] : changes) {
      RETURN_IF_ERROR(
          FromRocks(value ? batch.Put(key, EncodeRecord(key, *value)) : batch.Delete(key)));
    }
    const DiskSpace::Use use =
        batch.HasDelete() ? DiskSpace::Use::kFreeing : DiskSpace::Use::kRecords;
    RETURN_IF_ERROR(database_.Write(batch, use, Database::Durability::kSynced));
    if (batch.HasDelete()) ++removals_;
    return OkStatus();
  }

  StatusOr<std::optional<std::string>> Read(std::string_view key) const override {
    return RocksRecords(database_.db()).Read(key);
  }

  Status Scan(std::string_view prefix, std::string_view after,
              const Visitor& visit) const override {
    return RocksRecords(database_.db()).Scan(prefix, after, visit);
  }

  Status ScanKeys(std::string_view prefix,
                  const std::function<Status(std::string_view rest)>& visit) const override {
    return RocksRecords(database_.db()).ScanKeys(prefix, visit);
  }

  Guard TakeGuard() const override { return guards_.Take(); }

  std::unique_ptr<RecordReader> View() const override {
    return std::make_unique<RocksRecords>(database_.db(), guards_.Take());
  }

  Upkeep& upkeep() const override { return upkeep_; }

  StoreStats Stats() const override {
    StoreStats stats{.disk_bytes = database_.disk_bytes(),
                     .free_bytes = database_.space().free_bytes(),
                     .memory_bytes = database_.memory_bytes(),
                     .removals = removals_};
    objects_.Describe(stats);
    return stats;
  }

 private:
  mutable Guards guards_;
  std::atomic<uint64_t> removals_ = 0;
  Database database_;
  RocksObjects objects_{database_};
  mutable RocksUpkeep upkeep_{database_, objects_, guards_};
};

}  // namespace

Status Store::GetPages(std::span<const ObjectId> ids, std::span<char> pages) const {
  for (const ObjectId& id : ids) {
    ASSIGN_OR_RETURN(const std::string content, Get(id));
    if (content.size() != kPageBytes) {
      return Error(v1::STORE_DAMAGED, "the store is damaged: a volume has a node for a page");
    }
    pages = pages.subspan(content.copy(pages.data(), kPageBytes));
  }
  return OkStatus();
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
