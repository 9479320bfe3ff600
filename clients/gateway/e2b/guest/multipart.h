// Reads multipart/form-data (RFC 7578) as it arrives, in bounded memory.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/e2b/guest/byte_source.h"

namespace snapvm::gateway::envd {

// A header's value, such as `form-data; name="file"`. Its type and the names are in lower case.
struct HeaderValue {
  static StatusOr<HeaderValue> Parse(std::string_view text);

  std::string type;
  std::map<std::string, std::string> parameters;
};

struct FormPart {
  std::string name;
  // With its directories. Empty if it has none.
  std::string filename;
};

// Fails with INVALID_ARGUMENT for a form that is malformed, or cut short.
class MultipartReader {
 public:
  static constexpr size_t kMaxHeadBytes = 16 * 1024;

  static StatusOr<MultipartReader> Create(ByteSource source, std::string_view boundary);

  // Skips what is left of the present part. Nothing after the last.
  StatusOr<std::optional<FormPart>> NextPart();

  // The next bytes of the present part. Empty once it is known to be whole.
  StatusOr<std::string> Read();

 private:
  MultipartReader(ByteSource source, std::string delimiter)
      : source_(std::move(source)), delimiter_(std::move(delimiter)) {}

  std::string_view unread() const { return std::string_view(buffer_).substr(used_); }
  Status Fill();
  StatusOr<std::string> ReadLine(size_t& bytes_left);

  ByteSource source_;
  std::string delimiter_;
  // The first delimiter needs no line before it.
  std::string buffer_ = "\r\n";
  size_t used_ = 0;
  bool in_part_ = true;
  bool ended_ = false;
};

}  // namespace snapvm::gateway::envd
