// Finds and reads objects by their ids.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/rocks/runs.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// Thread-safe.
class RocksObjects {
 public:
  RocksObjects(Database& database, RocksRuns& runs) : database_(database), runs_(runs) {}

  // As in Store and Upkeep.
  StatusOr<std::string> Get(const ObjectId& id) const;
  Status GetPages(std::span<const ObjectId> ids, std::span<char> pages, Check check) const;
  StatusOr<std::vector<StoredPart>> Locate(const ObjectId& id) const;
  StatusOr<uint64_t> SizeAlone(const ObjectId& id) const;

  // Whether the store itself has it. One that cannot be read counts as missing, so that a good copy
  // replaces it.
  bool Has(const ObjectId& id) const;

  // The same for each, but quicker. The value of each that it has, and nothing for the others.
  std::vector<std::optional<std::string>> FindReadable(
      std::span<const Object* const> objects) const;

  // Nothing if it is missing, or damaged, or in no run.
  std::optional<Version> FindVersion(const ObjectId& id) const;

  void set_source(ObjectSource* source) { source_ = source; }
  // Null unless it is active.
  ObjectSource* source() const {
    return source_ != nullptr && source_->active() ? source_ : nullptr;
  }

  uint64_t pages_read() const { return pages_read_; }

 private:
  // Nothing for one that is missing, or cannot be read.
  std::vector<std::optional<std::string>> FindValues(std::span<const ObjectId> ids) const;
  // Nothing if the index lacks it.
  StatusOr<std::optional<std::string>> ReadOwn(const ObjectId& id) const;
  bool CopyByChecksum(std::string_view value, std::span<char> page) const;
  StatusOr<std::string> Decode(const ObjectId& id, std::string_view value) const;

  Database& database_;
  RocksRuns& runs_;
  ObjectSource* source_ = nullptr;
  mutable std::atomic<uint64_t> pages_read_ = 0;
};

}  // namespace snapvm::storage
