// Sizes and times as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "base/time.h"

namespace snapvm {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;
inline constexpr uint64_t kTiB = 1024 * kGiB;

// Reads "512M", "512MiB", "512 mb", "1.5G" or "4096". Every unit is a power of 1024.
StatusOr<uint64_t> ParseSize(std::string_view text);

// Reads "90s", "5m", "1h30m", "250ms", "2d" or "0". A bare number is seconds. At most ten years.
StatusOr<Duration> ParseDuration(std::string_view text);

// "512 MiB", "1.5 GiB", "17 B".
std::string FormatSize(uint64_t bytes);

// "4.2ms", "1.5s", "1h30m". ParseDuration reads it back.
std::string FormatDuration(Duration duration);

}  // namespace snapvm
