// What the daemon and a builder of images both know.
#pragma once

#include <cstdint>

#include "base/units.h"

namespace snapvm::builder {

inline constexpr char kProgramFile[] = "snapvm-image-builder";
// Enough for two trees at the limits of an import: the archive's, and that of its layers.
inline constexpr uint64_t kMemoryBytes = 5 * kGiB;
// The numbers in one Report::Copy.
inline constexpr int kMaxCopyNumbers = 3 * 256;

}  // namespace snapvm::builder
