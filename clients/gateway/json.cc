#include "clients/gateway/json.h"

#include <google/protobuf/util/time_util.h>

#include "absl/strings/escaping.h"
#include "base/text.h"

namespace snapvm::gateway {
namespace {

const Json& Null() {
  static const Json null;
  return null;
}

// Runs before the real parse, because a value takes many times its text's memory, and is copied and
// printed by recursion.
class LimitCheck final : public Json::json_sax_t {
 public:
  bool null() override { return Count(); }
  bool boolean(bool) override { return Count(); }
  bool number_integer(number_integer_t) override { return Count(); }
  bool number_unsigned(number_unsigned_t) override { return Count(); }
  bool number_float(number_float_t, const string_t&) override { return Count(); }
  bool string(string_t&) override { return Count(); }
  bool binary(binary_t&) override { return Count(); }
  bool key(string_t&) override { return true; }
  bool start_object(size_t) override { return Enter(); }
  bool start_array(size_t) override { return Enter(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    return Fail(Cat("is malformed at byte ", position));
  }

  const Status& status() const { return status_; }

 private:
  bool Count() {
    return ++values_ <= kMaxJsonValues || Fail(Cat("has more than ", kMaxJsonValues, " values"));
  }
  bool Enter() {
    return ++depth_ <= kMaxJsonDepth ? Count()
                                     : Fail(Cat("is nested past ", kMaxJsonDepth, " levels"));
  }
  bool Fail(std::string_view cause) {
    status_ = absl::InvalidArgumentError(Cat("the JSON ", cause));
    return false;
  }

  int depth_ = 0;
  size_t values_ = 0;
  Status status_;
};

}  // namespace

StatusOr<Json> ParseJson(std::string_view text) {
  if (LimitCheck check; !Json::sax_parse(text, &check)) return check.status();
  return Json::parse(text);
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string FormatTime(const google::protobuf::Timestamp& time) {
  return google::protobuf::util::TimeUtil::ToString(time);
}

JsonFields::JsonFields(const Json& object) : JsonFields(object, "", std::make_shared<Status>()) {
  if (!object.is_object()) *status_ = absl::InvalidArgumentError("the JSON must be an object");
}

JsonFields::JsonFields(const Json& object, std::string path, std::shared_ptr<Status> status)
    : object_(&object), path_(std::move(path)), status_(std::move(status)) {}

const Json& JsonFields::Find(const char* key) const {
  const auto found = object_->find(key);
  return found != object_->end() ? *found : Null();
}

const Json& JsonFields::Find(const char* key, bool (Json::*is_right)() const noexcept,
                             const char* type) const {
  const Json& value = Find(key);
  if (value.is_null() || (value.*is_right)()) return value;
  Fail(key, type);
  return Null();
}

void JsonFields::Fail(const char* key, std::string_view type) const {
  status_->Update(absl::InvalidArgumentError(Cat(path_, key, " must be ", type)));
}

bool JsonFields::Has(const char* key) const { return !Find(key).is_null(); }

bool JsonFields::IsSet(const char* key) const {
  const Json& value = Find(key);
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.empty() && value != false;
}

std::string JsonFields::String(const char* key) const {
  const Json& value = Find(key, &Json::is_string, "a string");
  return value.is_null() ? "" : value.get<std::string>();
}

std::string JsonFields::Bytes(const char* key) const {
  const std::string text = String(key);
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes) && !absl::WebSafeBase64Unescape(text, &bytes)) {
    Fail(key, "in base64");
  }
  return bytes;
}

std::optional<bool> JsonFields::Bool(const char* key) const {
  const Json& value = Find(key, &Json::is_boolean, "true or false");
  return value.is_null() ? std::nullopt : std::optional(value.get<bool>());
}

std::optional<int64_t> JsonFields::Integer(const char* key, int64_t min, int64_t max) const {
  const Json& value = Find(key);
  if (value.is_null()) return std::nullopt;
  const bool fits =
      value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX : value.is_number_integer();
  if (fits && value.get<int64_t>() >= min && value.get<int64_t>() <= max) {
    return value.get<int64_t>();
  }
  Fail(key, Cat("a whole number from ", min, " to ", max));
  return std::nullopt;
}

std::vector<std::string> JsonFields::Strings(const char* key) const {
  constexpr char kType[] = "an array of strings";
  const Json& array = Find(key, &Json::is_array, kType);
  std::vector<std::string> strings;
  for (const Json& value : array) {
    if (value.is_string()) {
      strings.push_back(value.get<std::string>());
    } else {
      Fail(key, kType);
    }
  }
  return strings;
}

std::map<std::string, std::string> JsonFields::StringMap(const char* key) const {
  constexpr char kType[] = "an object of strings";
  std::map<std::string, std::string> strings;
  for (const auto& [name, value] : Find(key, &Json::is_object, kType).items()) {
    if (value.is_string()) {
      strings.emplace(name, value.get<std::string>());
    } else {
      Fail(key, kType);
    }
  }
  return strings;
}

JsonFields JsonFields::Object(const char* key) const {
  return {Find(key, &Json::is_object, "an object"), Cat(path_, key, "."), status_};
}

std::vector<JsonFields> JsonFields::Objects(const char* key) const {
  constexpr char kType[] = "an array of objects";
  std::vector<JsonFields> objects;
  for (const Json& value : Find(key, &Json::is_array, kType)) {
    if (!value.is_object()) Fail(key, kType);
    objects.push_back({value, Cat(path_, key, "[", objects.size(), "]."), status_});
  }
  return objects;
}

}  // namespace snapvm::gateway
