// Frames, the channel's unit on the wire. A byte that no frame contains ends each one, so a reader
// that starts anywhere is in step after the next such byte. vmm/README.md has the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm::vmm {

// Neither this nor the escape byte occurs in UTF-8, so text travels as it is.
inline constexpr char kFrameEnd = '\xf5';

inline constexpr size_t kMaxPayloadBytes = 32 * 1024;
inline constexpr size_t kNonceBytes = 16;

enum class FrameType : uint8_t {
  kHello = 1,    // Starts a connection. `value` is the daemon's version, the payload a nonce.
  kWelcome = 2,  // The answer. `value` is the agent's version, the payload that nonce.
  kReset = 3,    // The agent has ended the connection. The payload says why.
  kOpen = 4,     // As kMessage, on a new stream.
  kMessage = 5,  // The start of a message of `value` bytes.
  kMore = 6,     // More of that message.
  kCredit = 7,   // The stream's other end may spend `value` more.
  kClose = 8,    // Ends both directions of the stream.
};

struct Frame {
  FrameType type{};
  uint32_t stream = 0;
  uint32_t value = 0;
  std::string_view payload;
};

// Appends the frame, with its end, to `wire`.
void EncodeFrame(const Frame& frame, std::string& wire);

// Finds frames in bytes that arrive in any pieces. It never holds more than one frame's worth.
class FrameDecoder {
 public:
  // Consumes `input` up to the end of the next frame; nothing is returned if it runs out first.
  // DATA_LOSS stands for bytes between two ends that are not a frame. The payload is valid until
  // the next call.
  std::optional<StatusOr<Frame>> Next(std::string_view& input);

 private:
  void Unescape(std::string_view bytes);
  StatusOr<Frame> Parse() const;

  std::string body_;
  bool escaped_ = false;
  bool too_long_ = false;
  bool ended_ = false;
};

}  // namespace snapvm::vmm
