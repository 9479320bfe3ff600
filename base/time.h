// Deadlines, on the monotonic clock.
#pragma once

#include <chrono>

namespace snapvm {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using Deadline = Clock::time_point;

// For a wait without a timeout. Far in the future, but adding to it does not overflow.
inline constexpr Deadline kNoDeadline{std::chrono::hours(24 * 365 * 100)};

inline Deadline After(Duration duration) { return Clock::now() + duration; }

}  // namespace snapvm
