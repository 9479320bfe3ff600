// Messages of HTTP/1, read by Boost.Beast and written anew. So the next reader sees only what was
// understood here, in one spelling. Nothing here does I/O, and any input is safe.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "server/net/bytes.h"

namespace snapvm::server::proxy {

using net::ByteQueue;

struct Field {
  std::string name;
  std::string value;
};

// Names of fields are compared in any letter case.
struct Head {
  std::string method;  // Empty in an answer.
  std::string target;
  int status = 0;  // 0 in a request.
  std::string reason;
  std::vector<Field> fields;

  // What the fields said when it was read.
  std::optional<uint64_t> length;
  bool has_body = false;
  bool keep_alive = true;
  bool version_1_0 = false;

  std::vector<std::string_view> Values(std::string_view name) const;
  // The items of all such fields, which are lists with commas, in lower case.
  std::vector<std::string> Items(std::string_view name) const;
  bool HasItem(std::string_view name, std::string_view item) const;
  void Remove(std::string_view name);
  // Takes the place of the first field of that name, and removes any others.
  void Set(std::string_view name, std::string value);

  // Removes the fields that are about one connection. That leaves Content-Length.
  void RemoveHopFields();

  // In HTTP/1.1.
  std::string Text() const;
};

// `data` as one chunk. An empty one ends the body.
std::string Chunk(std::string_view data);

// Reads one message. It fails with INVALID_ARGUMENT, and is then of no more use.
class MessageReader {
 public:
  static std::unique_ptr<MessageReader> ForRequest();
  static std::unique_ptr<MessageReader> ForAnswer(std::string_view method);

  virtual ~MessageReader() = default;

  // Nothing, and `input` as it was, until that has the whole head.
  virtual StatusOr<std::optional<Head>> ReadHead(ByteQueue& input) = 0;

  // After the head: moves what `input` has of the body to the end of `body`. `last` says that no
  // more will come. Trailers are dropped.
  virtual Status ReadBody(ByteQueue& input, bool last, std::string& body) = 0;

  virtual bool done() const = 0;
};

}  // namespace snapvm::server::proxy
