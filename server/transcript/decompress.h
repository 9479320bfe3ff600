// Undoes a Content-Encoding.
#pragma once

#include <string>
#include <string_view>

namespace snapvm::server::transcript {

struct Decompressed {
  std::string bytes;    // As far as it went.
  std::string problem;  // Why that is not all, as in "the request ...". Empty if it is.
};

// Knows gzip, deflate and zstd, and stops at MaxDecompressedBytes.
Decompressed Decompress(std::string_view bytes, std::string_view encoding);

}  // namespace snapvm::server::transcript
