// Reclaims the disk space of deleted objects.
#pragma once

#include "storage/rocks/database.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// As Upkeep::Shrink. Nothing may delete objects meanwhile.
StatusOr<uint64_t> ShrinkFiles(Database& database, bool thorough, const Progress& progress);

}  // namespace snapvm::storage
