// Between Protobuf's times and the standard library's.
#pragma once

#include <google/protobuf/duration.pb.h>
#include <google/protobuf/timestamp.pb.h>

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace snapvm {

// Clamped to about a century either way, so that no input overflows.
inline std::chrono::nanoseconds FromProto(const google::protobuf::Duration& duration) {
  constexpr int64_t kMaxSeconds = int64_t{100} * 365 * 86400;
  return std::chrono::seconds(std::clamp(duration.seconds(), -kMaxSeconds, kMaxSeconds)) +
         std::chrono::nanoseconds(duration.nanos());
}

inline google::protobuf::Duration ToProto(std::chrono::nanoseconds duration) {
  google::protobuf::Duration result;
  result.set_seconds(duration.count() / 1'000'000'000);
  result.set_nanos(static_cast<int32_t>(duration.count() % 1'000'000'000));
  return result;
}

inline google::protobuf::Timestamp TimestampNow() {
  const auto since_epoch = ToProto(std::chrono::system_clock::now().time_since_epoch());
  google::protobuf::Timestamp result;
  result.set_seconds(since_epoch.seconds());
  result.set_nanos(since_epoch.nanos());
  return result;
}

// For times that this host's clock gave.
inline std::chrono::nanoseconds Between(const google::protobuf::Timestamp& from,
                                        const google::protobuf::Timestamp& to) {
  return std::chrono::seconds(to.seconds() - from.seconds()) +
         std::chrono::nanoseconds(to.nanos() - from.nanos());
}

}  // namespace snapvm
