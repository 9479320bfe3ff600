#include "clients/gateway/e2b/guest/byte_range.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace snapvm::gateway::envd {

std::optional<ByteRange> ParseByteRange(std::string_view header, uint64_t file_bytes) {
  absl::string_view text = ToAbsl(header);
  if (!absl::ConsumePrefix(&text, "bytes=")) return std::nullopt;
  const size_t dash = text.find('-');
  if (dash == absl::string_view::npos) return std::nullopt;
  const absl::string_view from = text.substr(0, dash);
  const absl::string_view to = text.substr(dash + 1);
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;
  if ((!to.empty() || from.empty()) && !absl::SimpleAtoi(to, &last)) return std::nullopt;
  if (from.empty()) {
    const uint64_t size = std::min(last, file_bytes);
    return ByteRange{file_bytes - size, size};
  }
  if (!absl::SimpleAtoi(from, &first) || first > last) return std::nullopt;
  if (first >= file_bytes) return ByteRange{};
  return ByteRange{first, std::min(last, file_bytes - 1) - first + 1};
}

}  // namespace snapvm::gateway::envd
