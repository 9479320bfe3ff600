// What the daemon and the jailed reader of bundles both know of it.
#pragma once

#include <cstdint>

#include "base/units.h"

namespace snapvm::bundle_reader {

inline constexpr char kProgramFile[] = "snapvm-bundle-reader";

// Enough for a bundle that is at all the limits of audit/README.md.
inline constexpr uint64_t kMemoryBytes = 3 * kGiB;

}  // namespace snapvm::bundle_reader
