// The framing of Connect's streams: each message follows a byte of flags and its length in four.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm::gateway {

std::string MessageEnvelope(std::string_view message);
std::string EndOfStreamEnvelope(std::string_view outcome);

// Takes a client's stream apart.
class EnvelopeReader {
 public:
  explicit EnvelopeReader(size_t max_message_bytes) : max_message_bytes_(max_message_bytes) {}

  void Append(std::string_view bytes);

  // Nothing until a whole message is there. One that is too long is refused by its length alone.
  StatusOr<std::optional<std::string>> Next();

  size_t pending_bytes() const { return input_.size() - used_; }

 private:
  size_t max_message_bytes_;
  std::string input_;
  size_t used_ = 0;
};

}  // namespace snapvm::gateway
