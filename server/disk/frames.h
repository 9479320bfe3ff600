// The limits that the daemon and a reader of disks both know.
#pragma once

#include <cstdint>

#include "server/helper/frames.h"

namespace snapvm::reader {

using helper::kMaxPayloadBytes;

inline constexpr char kProgramFile[] = "snapvm-disk-reader";
inline constexpr uint64_t kMemoryBytes = kGiB;

inline constexpr size_t kMaxReportBytes = 256 * kKiB;
inline constexpr uint32_t kMaxFetchPages = 64;
inline constexpr size_t kMaxPathBytes = 4095;

}  // namespace snapvm::reader
