// Compresses stored values, each of which begins with a byte that names its encoding.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace snapvm::storage {

enum Encoding : char {
  kPlain = 0,
  kZstd = 1,
  // An entry of the index, in place of the object itself.
  kPageInRun = 2,
  kNodeInRun = 3,
  kChecksummedPageInRun = 4,
};

std::string StorePlain(std::string_view content);

// Plain if it does not get smaller.
std::string Compress(std::string_view content);

// Nothing unless the value is plain or compressed, and holds exactly `size_bytes`.
std::optional<std::string> Decompress(std::string_view value, size_t size_bytes);

}  // namespace snapvm::storage
