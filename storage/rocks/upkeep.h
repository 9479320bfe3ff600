// Upkeep on RocksDB.
#pragma once

#include "storage/rocks/objects.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

class RocksUpkeep final : public Upkeep {
 public:
  RocksUpkeep(Database& database, RocksObjects& objects, const Guards& guards)
      : database_(database), objects_(objects), guards_(guards) {}

  StatusOr<uint64_t> Locate(const ObjectId& id) const override;
  bool Contains(const ObjectId& id) const override { return objects_.Has(id); }
  void SetFallbackSource(ObjectSource* source) override { objects_.set_source(source); }
  bool MayFetch() const override { return objects_.source() != nullptr; }
  Status CheckKeys(const Progress& progress) const override;
  Status AwaitGuards(const Progress& progress) const override;
  Guard MarkWrites(Marks& marks) override { return objects_.MarkWrites(marks); }
  StatusOr<Garbage> Sweep(const Marks& marks, bool dry_run, const Progress& progress) override;
  StatusOr<uint64_t> Shrink(bool thorough, const Progress& progress) override;
  Status CopyFiles(const std::function<Status(uint64_t total_bytes)>& start,
                   const FileSink& sink) override;

 private:
  Database& database_;
  RocksObjects& objects_;
  const Guards& guards_;
};

}  // namespace snapvm::storage
