// Parses untrusted Protobuf messages in bounded memory.
#pragma once

#include <google/protobuf/message.h>

#include <cstdint>
#include <string_view>

namespace snapvm::audit {

// Two bytes can stand for a message that takes a hundred in memory, so a limit on size is not
// enough. A part is a nested message, a string, a byte of a packed list, or an unknown field.
inline constexpr uint64_t kMaxMessageParts = 4'000'000;

// False if `bytes` are malformed, or have more than kMaxMessageParts.
bool ParseBounded(std::string_view bytes, google::protobuf::Message& message);

}  // namespace snapvm::audit
