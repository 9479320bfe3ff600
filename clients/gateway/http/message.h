// The head of an HTTP request, and the parts of a URL.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace snapvm::gateway {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// Header fields, in order. Names match in any letter case.
class Headers {
 public:
  Headers() = default;
  Headers(std::initializer_list<Pairs::value_type> fields) : fields_(fields) {}

  // The first such field's value. Empty if there is none.
  std::string Get(std::string_view name) const;
  size_t Count(std::string_view name) const;
  bool Has(std::string_view name) const { return Count(name) > 0; }

  void Add(std::string name, std::string value);
  void Set(std::string name, std::string value);
  void Remove(std::string_view name);

  const Pairs& fields() const { return fields_; }

 private:
  Pairs fields_;
};

// A request's path and query, decoded.
struct Target {
  // "/a/b%2Fc/" has "a", "b/c" and "".
  std::vector<std::string> segments;
  Pairs query;

  static StatusOr<Target> Parse(std::string_view text);

  // The first such parameter's value.
  std::optional<std::string> Parameter(std::string_view name) const;
};

// Reads "a=1&b=x+y".
StatusOr<Pairs> ParseQuery(std::string_view text);

// Escapes all but letters, digits and "-._~", and the reverse.
std::string PercentEncode(std::string_view text);
StatusOr<std::string> PercentDecode(std::string_view text);

struct RequestHead {
  std::string method;
  // As it was sent. It begins with "/", and has no space or control character.
  std::string target;
  Headers headers;
  // Unset for a chunked body, and 0 if there is none.
  std::optional<uint64_t> body_bytes;
  // Whether it asks to switch protocols, as for WebSocket.
  bool upgrade = false;

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

}  // namespace snapvm::gateway
