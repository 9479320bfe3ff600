// HTTP's Range header.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace snapvm::gateway::envd {

struct ByteRange {
  uint64_t offset = 0;
  // 0 if none of it is in the file.
  uint64_t size_bytes = 0;
};

// The part of a file that `header` asks for. Nothing unless it is one well-formed range of bytes:
// the whole file is then a right answer.
std::optional<ByteRange> ParseByteRange(std::string_view header, uint64_t file_bytes);

}  // namespace snapvm::gateway::envd
