#include "clients/gateway/envelope.h"

#include <arpa/inet.h>

#include <cstring>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::gateway {
namespace {

constexpr size_t kPrefixBytes = 1 + sizeof(uint32_t);
constexpr char kEndOfStream = 2;

std::string Envelope(char flags, std::string_view message) {
  std::string prefix(kPrefixBytes, flags);
  const uint32_t length = htonl(message.size());
  std::memcpy(&prefix[1], &length, sizeof length);
  return Cat(prefix, message);
}

}  // namespace

std::string MessageEnvelope(std::string_view message) { return Envelope(0, message); }
std::string EndOfStreamEnvelope(std::string_view outcome) {
  return Envelope(kEndOfStream, outcome);
}

void EnvelopeReader::Append(std::string_view bytes) {
  input_.erase(0, std::exchange(used_, 0));
  input_ += bytes;
}

StatusOr<std::optional<std::string>> EnvelopeReader::Next() {
  if (pending_bytes() < kPrefixBytes) return std::nullopt;
  if (input_[used_] != 0) {
    return absl::InvalidArgumentError("each message of a stream must follow a 0 and its length");
  }
  uint32_t length = 0;
  std::memcpy(&length, &input_[used_ + 1], sizeof length);
  length = ntohl(length);
  if (length > max_message_bytes_) {
    return absl::InvalidArgumentError(
        Cat("a message is past the limit of ", FormatSize(max_message_bytes_)));
  }
  if (pending_bytes() < kPrefixBytes + length) return std::nullopt;
  std::string message = input_.substr(used_ + kPrefixBytes, length);
  used_ += kPrefixBytes + length;
  // A stream may last for hours, and need not keep the room of its largest message.
  if (pending_bytes() == 0) {
    std::string().swap(input_);
    used_ = 0;
  }
  return message;
}

}  // namespace snapvm::gateway
