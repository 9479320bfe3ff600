// Which values there are and where, from their keys alone. An iterator would read every blob.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "storage/marks.h"
#include "storage/rocks/database.h"

namespace snapvm::storage {

struct Location {
  std::string key;
  std::string value;  // Empty if it is in a blob file.
  uint64_t value_bytes = 0;
  uint64_t blob_file = 0;  // 0 if the value is beside its key.
  uint64_t offset = 0;     // Of the value in that file.

  uint64_t bytes() const { return key.size() + value_bytes; }

  // Its key's first two bytes, as IdRange counts them.
  uint32_t prefix() const;
};

// For one in the index of objects.
StatusOr<ObjectId> IdOf(const Location& location);

// Nothing if it is missing, or if its key cannot be read.
StatusOr<std::optional<Location>> FindLocation(const Database& database,
                                               rocksdb::ColumnFamilyHandle* family,
                                               std::string_view key);

// Passes on some thousands at a time, in the order of their keys.
Status ListLocations(const Database& database, rocksdb::ColumnFamilyHandle* family, IdRange range,
                     const std::function<Status(std::span<const Location>)>& visit);

// The least key in `range`, and the least beyond it. Each is empty at an end of all ids.
std::pair<std::string, std::string> KeyBounds(IdRange range);

// False if it is in a blob file that is missing, or too short.
bool FileHolds(const Database& database, const Location& location);

}  // namespace snapvm::storage
