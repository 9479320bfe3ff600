// Upkeep on RocksDB.
#pragma once

#include "storage/rocks/object_writer.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// The parts of a store, each of which uses only those before it.
struct RocksParts {
  explicit RocksParts(const StoreOptions& options);

  Guards guards;
  Database database;
  RocksTotals totals{database};
  RocksRuns runs;
  RocksObjects objects{database, runs};
  DeltaBases bases;
  ObjectWriter writer{database, totals, runs, objects, bases};
};

class RocksUpkeep final : public Upkeep {
 public:
  explicit RocksUpkeep(RocksParts& parts) : parts_(parts) {}

  StatusOr<std::vector<StoredPart>> Locate(const ObjectId& id) const override {
    return objects_.Locate(id);
  }
  StatusOr<uint64_t> SizeAlone(const ObjectId& id) const override { return objects_.SizeAlone(id); }
  void DropCaches() override;
  bool Contains(const ObjectId& id) const override { return objects_.Has(id); }
  void SetFallbackSource(ObjectSource* source) override { objects_.set_source(source); }
  bool MayFetch() const override { return objects_.source() != nullptr; }
  Status CheckKeys(const Progress& progress) const override;
  Status AwaitGuards(const Progress& progress) const override;
  Guard MarkWrites(Marks& marks) override { return parts_.writer.MarkWrites(marks); }
  StatusOr<Garbage> Sweep(const Marks& marks, bool dry_run, const Progress& progress) override;
  StatusOr<uint64_t> Shrink(bool thorough, const Progress& progress) override;
  Status CopyFiles(const std::function<Status(uint64_t total_bytes)>& start,
                   const FileSink& sink) override;

 private:
  StatusOr<uint64_t> ShrinkRuns(bool thorough, const Progress& progress);

  RocksParts& parts_;
  Database& database_ = parts_.database;
  RocksObjects& objects_ = parts_.objects;
  const Guards& guards_ = parts_.guards;
};

}  // namespace snapvm::storage
