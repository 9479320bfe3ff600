// How much of a body is read and kept. What is past a limit is named in the transcript.
#pragma once

#include <algorithm>
#include <cstddef>

#include "base/units.h"

namespace snapvm::server::transcript {

// So that a guest pays for what it has the daemon parse.
constexpr size_t MaxDecompressedBytes(size_t compressed_bytes) {
  return std::min<size_t>(64 * kMiB, kMiB + 64 * compressed_bytes);
}

inline constexpr size_t kMaxJsonDepth = 128;
inline constexpr size_t kMaxJsonValues = 500'000;

// Of one item.
inline constexpr size_t kMaxTextBytes = 3 * kMiB;
inline constexpr size_t kMaxRawTextBytes = 4 * kKiB;  // In a GAP or an ERROR.
inline constexpr size_t kMaxNameBytes = 256;

// Of a request's context, of the rest of it, and of its answer, each. So none crowds out another.
inline constexpr size_t kMaxItems = 20'000;
inline constexpr size_t kMaxItemsBytes = 8 * kMiB;

inline constexpr size_t kMaxPartBytes = 3 * kMaxItemsBytes + kMiB;

}  // namespace snapvm::server::transcript
