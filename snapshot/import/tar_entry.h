// From a tar header to an Entry, refusing what Linux or ext4 could not hold.
#pragma once

#include <string_view>

#include "snapshot/import/tree.h"

struct archive_entry;

namespace snapvm::snapshot {

// The content has its size, and no runs yet.
StatusOr<Entry> ToEntry(archive_entry* header);

// The path as the archive spells it.
std::string_view PathOf(archive_entry* header);

}  // namespace snapvm::snapshot
