#include "base/text.h"

#include <sys/random.h>

#include <cerrno>
#include <cstdint>

#include "absl/strings/escaping.h"
#include "base/status.h"

namespace snapvm {
namespace {

bool ActsOnDisplay(uint32_t code_point) {
  return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
         (code_point >= 0x2028 && code_point <= 0x202e) ||
         (code_point >= 0x2066 && code_point <= 0x2069);
}

// The length of the harmless, well-formed character that starts `bytes`, or 0.
size_t HarmlessLength(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return ActsOnDisplay(lead) ? 0 : 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (bytes.size() < length) return 0;
  uint32_t code_point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(bytes[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code_point = code_point << 6 | (next & 0x3f);
  }
  constexpr uint32_t kSmallestOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
  const bool valid =
      code_point >= kSmallestOfLength[length] && code_point <= 0x10ffff && !surrogate;
  return valid && !ActsOnDisplay(code_point) ? length : 0;
}

}  // namespace

std::string Printable(std::string_view bytes, size_t max_bytes) {
  std::string text;
  size_t position = 0;
  while (position < bytes.size()) {
    if (position >= max_bytes) return text + "...";
    if (const size_t length = HarmlessLength(bytes.substr(position)); length > 0) {
      text += bytes.substr(position, length);
      position += length;
      continue;
    }
    switch (bytes[position]) {
      case '\n':
        text += "\\n";
        break;
      case '\r':
        text += "\\r";
        break;
      case '\t':
        text += "\\t";
        break;
      default:
        text += "\\x" + Hex(bytes.substr(position, 1));
    }
    ++position;
  }
  return text;
}

std::string Quoted(std::string_view bytes) { return Cat("'", Printable(bytes, 256), "'"); }

std::string Hex(std::string_view bytes) { return absl::BytesToHexString(ToAbsl(bytes)); }

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    const ssize_t got = getrandom(bytes.data() + done, count - done, 0);
    SNAPVM_CHECK(got > 0 || errno == EINTR);
    if (got > 0) done += got;
  }
  return bytes;
}

}  // namespace snapvm
