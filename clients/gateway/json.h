// JSON from clients and for them.
#pragma once

#include <google/protobuf/timestamp.pb.h>

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::gateway {

using Json = nlohmann::json;

inline constexpr int kMaxJsonDepth = 64;
inline constexpr size_t kMaxJsonValues = 200'000;

// INVALID_ARGUMENT if it is malformed, or past those limits.
StatusOr<Json> ParseJson(std::string_view text);

// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& value);

// RFC 3339, in UTC.
std::string FormatTime(const google::protobuf::Timestamp& time);

// Reads an object's members by their types. A member that is missing or null gives nothing. So does
// one of another type, and the first such error, here or in an object within, is kept in `status`.
class JsonFields {
 public:
  // `object` must outlive this.
  explicit JsonFields(const Json& object);
  explicit JsonFields(Json&& object) = delete;

  const Status& status() const { return *status_; }

  // Whether it is there, and is not null, false or empty.
  bool IsSet(const char* key) const;
  bool Has(const char* key) const;

  std::string String(const char* key) const;
  // From base64.
  std::string Bytes(const char* key) const;
  std::optional<bool> Bool(const char* key) const;
  std::optional<int64_t> Integer(const char* key, int64_t min, int64_t max) const;
  std::vector<std::string> Strings(const char* key) const;
  std::map<std::string, std::string> StringMap(const char* key) const;
  JsonFields Object(const char* key) const;
  std::vector<JsonFields> Objects(const char* key) const;

 private:
  JsonFields(const Json& object, std::string path, std::shared_ptr<Status> status);

  const Json& Find(const char* key) const;
  const Json& Find(const char* key, bool (Json::*is_right)() const noexcept,
                   const char* type) const;
  void Fail(const char* key, std::string_view type) const;

  const Json* object_;
  std::string path_;  // Such as "network.", for messages.
  std::shared_ptr<Status> status_;
};

}  // namespace snapvm::gateway
