// Reclaims the disk space of deleted objects.
#pragma once

#include "storage/rocks/database.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// As Upkeep::Shrink, for the files of one column family of objects or runs. With `compact`, it
// compacts that even if no blob file has waste. Nothing may change or delete its values meanwhile.
StatusOr<uint64_t> ShrinkFiles(Database& database, rocksdb::ColumnFamilyHandle* family,
                               bool thorough, bool compact, const Progress& progress);

// If that is worth while, or `thorough`.
Status CompactRecords(Database& database, bool thorough);

}  // namespace snapvm::storage
