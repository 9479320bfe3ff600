// Cuts one direction of HTTP/1 into heads and bodies. What two readers might cut differently fails
// with INVALID_ARGUMENT. It does no I/O, and any input is safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::server::net {

inline constexpr size_t kMaxHeadBytes = 64 << 10;

// Whether it may be in a method, or in the name of a field.
bool IsTokenCharacter(char c);

// Lines are without their ends.
struct HttpHead {
  std::string first_line;
  std::vector<std::string> fields;

  // Of the fields of this name, in any case, without the space around them.
  std::vector<std::string_view> Values(std::string_view name) const;
  void Remove(std::string_view name);

  // With CRLF, whatever the lines ended in.
  std::string Text() const;
};

class HttpReader {
 public:
  // Takes bytes from `input` until a head is whole, or none are left. Adds those that are not part
  // of a head to `passed`, unless that is null.
  StatusOr<std::optional<HttpHead>> Read(std::string_view& input, std::string* passed);

  // Call this after a head whose message may have a body. False if the head declares none.
  StatusOr<bool> ExpectBody(const HttpHead& head);

  // Whether it holds no part of a message.
  bool between_messages() const;

 private:
  enum class Part { kHead, kBody, kChunkSize, kChunk, kChunkEnd, kTrailer };

  Status TakeFramingLine(std::string_view line);

  Part part_ = Part::kHead;
  uint64_t remaining_bytes_ = 0;  // Of a body or a chunk.
  std::string line_;
  HttpHead head_;
  size_t head_bytes_ = 0;
};

}  // namespace snapvm::server::net
