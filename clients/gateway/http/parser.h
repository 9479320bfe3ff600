// HTTP/1 messages from bytes, through Boost.Beast.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/units.h"
#include "clients/gateway/http/message.h"

namespace snapvm::gateway {

inline constexpr size_t kMaxHeadBytes = 64 * kKiB;
inline constexpr size_t kMaxHeaderFields = 256;

struct MessageHead : RequestHead {
  int status = 0;   // Of a response, which has no method or target.
  int version = 0;  // 10 or 11.
  bool keep_alive = false;
};

// Reads one message.
class Parser {
 public:
  enum class Kind { kRequest, kResponse, kResponseToHead };

  explicit Parser(Kind kind);
  ~Parser();

  // Takes what it can from the front of `input`, and appends any of the body to `body`. It stops
  // after the head. Returns false if it needs more input first. RESOURCE_EXHAUSTED for a head past
  // the limits.
  StatusOr<bool> Feed(std::string_view& input, std::string& body);

  // The input has ended. Fails unless that completes the message.
  Status FeedEnd();

  bool head_done() const;
  bool done() const;
  const MessageHead& head() const;

  class Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

// "HTTP/1.1 404 Not Found", and its line end.
std::string StatusLine(int status);

// A line for each field, and the blank one. A control character in a value becomes a space.
std::string FormatHeaders(const Headers& headers);

// One piece of a chunked body. An empty one ends it.
std::string Chunk(std::string_view data);

}  // namespace snapvm::gateway
