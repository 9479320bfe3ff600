// The DNS messages that a guest and the daemon exchange. Pure functions; any input is safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace snapvm::server::net {

inline constexpr uint16_t kDnsPort = 53;

struct Query {
  uint16_t id = 0;
  // As the guest spelt it: any bytes, but with a backslash before a dot inside a label.
  std::string name;
  uint16_t type = 0;
  bool wants_address = false;  // Of IPv4.
  std::string_view question;   // For the answer to repeat.
};

// Nothing unless it is a plain query with one question. The result points into `message`.
std::optional<Query> ParseQuery(std::string_view message);

// The name exists. Without `address`, it has no record of the type that was asked for.
std::string Answer(const Query& query, std::optional<uint32_t> address);

// For a query on an address in in-addr.arpa. No label of `name` is longer than 63 bytes.
std::string AnswerWithName(const Query& query, std::string_view name);

std::string NoSuchName(const Query& query);

// For a message that ParseQuery did not take. Empty if it calls for no answer.
std::string NotUnderstood(std::string_view message);

}  // namespace snapvm::server::net
