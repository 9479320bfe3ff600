// Reads hostile JSON within limits, and without exceptions.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace snapvm::server::transcript {

using Json = nlohmann::json;

struct ParsedJson {  // NOLINT(bugprone-exception-escape)
  Json value;
  size_t values = 0;
  std::string problem;         // Why there is no value, as in "the request ...".
  bool repeats_a_key = false;  // The last one counts, though a server may take the first.
};

// Bytes that are not UTF-8, and halves of surrogate pairs, become '?'.
ParsedJson ParseJson(std::string_view text);

// Each gives null, or nothing, if `object` is no object or has no such member of that type.
const Json& Member(const Json& object, std::string_view key);
const std::string& TextOf(const Json& object, std::string_view key);
const Json::array_t& ListOf(const Json& object, std::string_view key);
uint64_t CountOf(const Json& object, std::string_view key);

std::string Dump(const Json& value);

}  // namespace snapvm::server::transcript
