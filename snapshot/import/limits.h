// How large an image may be.
#pragma once

#include <cstdint>

#include "base/units.h"

namespace snapvm::snapshot {

struct ImportLimits {
  uint64_t archive_bytes = 64 * kGiB;   // As it arrives.
  uint64_t unpacked_bytes = 64 * kGiB;  // The files of all layers together.
  uint64_t entries = 2'000'000;         // Of all layers together.
  uint64_t layers = 256;
};

}  // namespace snapvm::snapshot
