#include "server/transcript/json.h"

#include <charconv>
#include <utility>
#include <vector>

#include "base/text.h"
#include "server/transcript/limits.h"
#include "server/transcript/utf8.h"

namespace snapvm::server::transcript {
namespace {

// The library's own builder has no limits, and does not tell of repeated keys.
class BoundedBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit BoundedBuilder(ParsedJson& out) : out_(out) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Open(Json::object()); }
  bool start_array(size_t) override { return Open(Json::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(std::string& name) override {
    const auto [member, added] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!added) out_.repeats_a_key = true;
    slot_ = &member->second;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    malformed_ = true;
    return Fail(Cat("is not JSON, from byte ", position));
  }

  bool malformed() const { return malformed_; }

 private:
  bool Add(Json value) {
    if (++out_.values > kMaxJsonValues) return Fail(Cat("has over ", kMaxJsonValues, " values"));
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool Open(Json value) {
    if (open_.size() == kMaxJsonDepth) return Fail(Cat("is nested over ", kMaxJsonDepth, " deep"));
    if (!Add(std::move(value))) return false;
    open_.push_back(slot_);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  bool Fail(std::string problem) {
    out_.problem = std::move(problem);
    out_.value = nullptr;
    return false;
  }

  ParsedJson& out_;
  Json* slot_ = &out_.value;
  std::vector<Json*> open_;
  bool malformed_ = false;
};

// The top six bits of the escape \uXXXX at `at`, or 0.
unsigned EscapeBits(const std::string& text, size_t at) {
  if (at + 6 > text.size() || text.compare(at, 2, "\\u") != 0) return 0;
  unsigned unit = 0;
  std::from_chars(text.data() + at + 2, text.data() + at + 6, unit, 16);
  return unit & 0xfc00;
}

// JavaScript writes half of a pair when it has cut a string inside a character.
std::string WithoutLoneSurrogates(std::string text) {
  constexpr unsigned kHigh = 0xd800;
  constexpr unsigned kLow = 0xdc00;
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const unsigned bits = EscapeBits(text, at);
    if (bits == kHigh && EscapeBits(text, at + 6) == kLow) {
      at += 6;
    } else if (bits == kHigh || bits == kLow) {
      text.replace(at, 6, "\\u003f");
    }
  }
  return text;
}

}  // namespace

ParsedJson ParseJson(std::string_view text) {
  ParsedJson parsed;
  // The library would take it for the end.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    parsed.problem = Cat("is not JSON, from byte ", nul + 1);
    return parsed;
  }
  BoundedBuilder builder(parsed);
  if (Json::sax_parse(text, &builder) || !builder.malformed()) return parsed;

  const std::string repaired = WithoutLoneSurrogates(ValidUtf8(std::string(text)));
  if (repaired == text) return parsed;
  ParsedJson second;
  BoundedBuilder second_builder(second);
  Json::sax_parse(std::string_view(repaired), &second_builder);
  return second;
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

const std::string& TextOf(const Json& object, std::string_view key) {
  static const std::string kEmpty;
  const auto* text = Member(object, key).get_ptr<const std::string*>();
  return text != nullptr ? *text : kEmpty;
}

const Json::array_t& ListOf(const Json& object, std::string_view key) {
  static const Json::array_t kEmpty;
  const auto* list = Member(object, key).get_ptr<const Json::array_t*>();
  return list != nullptr ? *list : kEmpty;
}

uint64_t CountOf(const Json& object, std::string_view key) {
  const Json& count = Member(object, key);
  return count.is_number_unsigned() ? count.get<uint64_t>() : 0;
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace snapvm::server::transcript
