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

// Of the store's memory, for decompressed runs, and for the latest versions of objects.
constexpr uint64_t kRunCacheShare = 8;
constexpr uint64_t kBaseCacheShare = 16;

StoreOptions WithoutOwnCaches(StoreOptions options) {
  options.memory_bytes -=
      options.memory_bytes / kRunCacheShare + options.memory_bytes / kBaseCacheShare;
  return options;
}

class RocksStore final : public Store {
 public:
  explicit RocksStore(const StoreOptions& options) : parts_(options) {}

  Status Open() {
    RETURN_IF_ERROR(database_.Open());
    return parts_.totals.Load();
  }

  StatusOr<PutSizes> Put(std::span<const Object> objects, Sizing sizing) override {
    return parts_.writer.Put(objects, sizing);
  }

  StatusOr<std::string> Get(const ObjectId& id) const override { return parts_.objects.Get(id); }

  Status GetPages(std::span<const ObjectId> ids, std::span<char> pages,
                  Check check) const override {
    return parts_.objects.GetPages(ids, pages, check);
  }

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

  Guard TakeGuard() const override { return parts_.guards.Take(); }

  std::unique_ptr<RecordReader> View() const override {
    return std::make_unique<RocksRecords>(database_.db(), parts_.guards.Take());
  }

  Upkeep& upkeep() const override { return upkeep_; }

  StoreStats Stats() const override {
    const store::v1::Totals totals = parts_.totals.Get();
    return {
        .pages = totals.pages(),
        .page_bytes = totals.page_bytes(),
        .nodes = totals.nodes(),
        .index_bytes = totals.node_bytes() + (totals.pages() + totals.nodes()) * ObjectId::kBytes,
        .disk_bytes = database_.disk_bytes(),
        .free_bytes = database_.space().free_bytes(),
        .memory_bytes =
            database_.memory_bytes() + parts_.runs.cached_bytes() + parts_.bases.cached_bytes(),
        .pages_read = parts_.objects.pages_read(),
        .removals = removals_};
  }

 private:
  mutable RocksParts parts_;
  Database& database_ = parts_.database;
  std::atomic<uint64_t> removals_ = 0;
  mutable RocksUpkeep upkeep_{parts_};
};

}  // namespace

RocksParts::RocksParts(const StoreOptions& options)
    : database(WithoutOwnCaches(options)),
      runs(database, options.memory_bytes / kRunCacheShare),
      bases(objects, runs, options.memory_bytes / kBaseCacheShare) {}

Status Store::GetPages(std::span<const ObjectId> ids, std::span<char> pages,
                       Check /*check*/) const {
  for (size_t i = 0; i < ids.size(); ++i) {
    ASSIGN_OR_RETURN(const std::string content, Get(ids[i]));
    RETURN_IF_ERROR(CopyPage(content, pages.subspan(i * kPageBytes)));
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
