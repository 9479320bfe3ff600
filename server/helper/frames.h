// How the daemon and a jailed helper talk, over the one socket that the helper has.
//
// A frame is two sizes, a message and a payload. Bulk goes in the payload, so that a helper's
// messages can be kept too small to swell much when they are parsed.
//
// A helper begins with two frames that have only payloads: its version, and then, once it has
// installed the filter that it was answered with, nothing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/units.h"

namespace snapvm::helper {

inline constexpr int kSocket = 3;
inline constexpr int kOutOfMemoryStatus = 3;
inline constexpr size_t kMaxPayloadBytes = 2 * kMiB;

struct Frame {
  std::string message;
  std::string payload;
};

inline Status SendFrame(int socket, std::string_view message, std::string_view payload,
                        Deadline deadline = kNoDeadline) {
  const uint32_t sizes[] = {static_cast<uint32_t>(message.size()),
                            static_cast<uint32_t>(payload.size())};
  std::string bytes(reinterpret_cast<const char*>(sizes), sizeof sizes);
  return WriteAll(socket, bytes.append(message).append(payload), deadline);
}

inline StatusOr<Frame> ReceiveFrame(int socket, size_t max_message_bytes,
                                    Deadline deadline = kNoDeadline) {
  uint32_t sizes[2] = {};
  RETURN_IF_ERROR(ReadExactly(socket, {reinterpret_cast<char*>(sizes), sizeof sizes}, deadline));
  if (sizes[0] > max_message_bytes || sizes[1] > kMaxPayloadBytes) {
    return absl::DataLossError("a frame is too large");
  }
  Frame frame{std::string(sizes[0], '\0'), std::string(sizes[1], '\0')};
  RETURN_IF_ERROR(ReadExactly(socket, frame.message, deadline));
  RETURN_IF_ERROR(ReadExactly(socket, frame.payload, deadline));
  return frame;
}

}  // namespace snapvm::helper
