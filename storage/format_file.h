// The file that names a store's format. It is read before RocksDB touches anything, since even
// opening a database rewrites some of it.
#pragma once

#include <string>

#include "base/status.h"

namespace snapvm::storage {

inline constexpr char kFormatFileName[] = "FORMAT";

// What this release writes there.
std::string FormatText();

// Succeeds if `directory` holds a store that this release can open, or was missing or empty and is
// now marked as one. Otherwise changes nothing.
Status CheckOrWriteFormat(const std::string& directory);

// For a store that has passed that check. From then on, an older release refuses it. This release
// reads what they wrote as it is, so there is nothing else to migrate.
Status RaiseFormat(const std::string& directory);

}  // namespace snapvm::storage
