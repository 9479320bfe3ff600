// Which objects there are and where, from their keys alone. An iterator would read every value, and
// in the order of their hashes that is a random read for each.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "storage/marks.h"
#include "storage/rocks/database.h"

namespace snapvm::storage {

struct Location {
  ObjectId id;
  uint64_t value_bytes = 0;
  uint64_t blob_file = 0;  // 0 if the value is beside its key.
  uint64_t offset = 0;     // Of the value in that file.

  uint64_t bytes() const { return ObjectId::kBytes + value_bytes; }
};

// Nothing if it is missing, or if its key cannot be read.
StatusOr<std::optional<Location>> FindLocation(const Database& database, const ObjectId& id);

// Passes on some thousands at a time, in the order of their ids.
Status ListLocations(const Database& database, IdRange range,
                     const std::function<Status(std::span<const Location>)>& visit);

// The least key in `range`, and the least beyond it. Each is empty at an end of all ids.
std::pair<std::string, std::string> KeyBounds(IdRange range);

std::string BlobFilePath(const Database& database, uint64_t blob_file);

}  // namespace snapvm::storage
