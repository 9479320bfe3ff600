#include "server/transcript/utf8.h"

#include <boost/locale/utf.hpp>

namespace snapvm::server::transcript {

std::string ValidUtf8(std::string bytes) {
  namespace utf = boost::locale::utf;
  for (auto at = bytes.begin(); at != bytes.end();) {
    const auto start = at;
    const utf::code_point character = utf::utf_traits<char>::decode(at, bytes.end());
    if (character == utf::illegal || character == utf::incomplete) {
      *start = '?';
      at = start + 1;
    }
  }
  return bytes;
}

size_t CutUtf8(std::string& text, size_t max_bytes) {
  if (text.size() <= max_bytes) return 0;
  size_t end = max_bytes;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0) == 0x80) --end;
  const size_t lost = text.size() - end;
  text.resize(end);
  return lost;
}

}  // namespace snapvm::server::transcript
