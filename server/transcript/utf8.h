// Makes text fit for a Protobuf string.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace snapvm::server::transcript {

// With '?' for each byte that is not part of a UTF-8 character.
std::string ValidUtf8(std::string bytes);

// Cuts valid UTF-8 to `max_bytes` or up to 3 fewer. Returns how many bytes it lost.
size_t CutUtf8(std::string& text, size_t max_bytes);

}  // namespace snapvm::server::transcript
