#include "clients/cli/mcp/jsonrpc.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace snapvm::cli::mcp {
namespace {

using Kind = RpcMessage::Kind;

RpcMessage Malformed(Json id, int code, std::string_view problem) {
  return {.kind = Kind::kMalformed, .id = std::move(id), .body = Failure(code, problem)};
}

RpcLine OverLimit(std::string_view limit) {
  return {{{.kind = Kind::kOverLimit,
            .body = Failure(kInvalidRequest, Cat("the message is past the limit of ", limit))}}};
}

// The limit that `text` would pass, if any. Asked before parsing, because a value takes many times
// its text's memory, and is copied and printed by recursion.
std::string LimitPassedBy(std::string_view text) {
  size_t depth = 0;
  size_t values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
      continue;
    }
    const bool opens = c == '[' || c == '{';
    if (opens && ++depth > kMaxMessageDepth) return Cat(kMaxMessageDepth, " levels of nesting");
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if ((opens || c == ',') && ++values > kMaxMessageValues) {
      return Cat(kMaxMessageValues, " values");
    }
  }
  return "";
}

Json IdOf(const Json& value) {
  const Json& id = Member(value, "id");
  return id.is_string() || id.is_number() ? id : Json();
}

// Stray bytes and halves of surrogate pairs come of cutting text carelessly. Without the id of a
// message that has them, someone would wait for an answer in vain.
Json IdOfMalformed(std::string_view text) {
  std::string plain = absl::StrReplaceAll(ToAbsl(text), {{"\\ud", "\\u0"}, {"\\uD", "\\u0"}});
  const auto is_high = [](char c) { return static_cast<unsigned char>(c) >= 0x80; };
  std::replace_if(plain.begin(), plain.end(), is_high, '?');
  return IdOf(Json::parse(plain, nullptr, /*allow_exceptions=*/false));
}

RpcMessage AsResponse(Json id, Json value) {
  const Json& error = Member(value, "error");
  if (Member(error, "code").is_number_integer() && Member(error, "message").is_string()) {
    return {Kind::kResponse, std::move(id), "", {{"error", std::move(value["error"])}}};
  }
  if (error.is_null() && Member(value, "result").is_object()) {
    return {Kind::kResponse, std::move(id), "", Success(std::move(value["result"]))};
  }
  return Malformed(std::move(id), kInvalidRequest,
                   "the message has no method, no object as its result and no well-formed error");
}

RpcMessage Classify(Json value) {
  Json id = IdOf(value);
  if (Member(value, "jsonrpc") != "2.0") {
    return Malformed(id, kInvalidRequest, R"(a message must be an object with "jsonrpc": "2.0")");
  }
  if (!value.contains("method")) return AsResponse(std::move(id), std::move(value));
  if (!value["method"].is_string()) {
    return Malformed(id, kInvalidRequest, "the method must be a string");
  }
  if (value.contains("id") && id.is_null()) {
    return Malformed(id, kInvalidRequest, "the id must be a string or a number");
  }
  Json params = value["params"].is_null() ? Json::object() : std::move(value["params"]);
  if (!params.is_object()) return Malformed(id, kInvalidParams, "the params must be an object");
  const Kind kind = id.is_null() ? Kind::kNotification : Kind::kRequest;
  return {kind, std::move(id), TextMember(value, "method"), std::move(params)};
}

RpcLine ParseLine(std::string_view text) {
  if (const std::string limit = LimitPassedBy(text); !limit.empty()) return OverLimit(limit);
  // The parser would take it for the end, and ignore the rest.
  if (text.find('\0') != std::string_view::npos) {
    return {{Malformed(nullptr, kParseError, "the message is not JSON: it has a NUL byte")}};
  }
  Json value;
  try {
    value = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    const std::string cause = Printable(what.substr(what.find(' ') + 1), 200);
    return {{Malformed(IdOfMalformed(text), kParseError, "the message is not JSON: " + cause)}};
  }
  RpcLine line{.is_batch = value.is_array() && !value.empty()};
  if (!line.is_batch) {
    line.messages.push_back(Classify(std::move(value)));
    return line;
  }
  if (value.size() > kMaxBatchMessages) return OverLimit(Cat(kMaxBatchMessages, " in a batch"));
  for (Json& each : value) line.messages.push_back(Classify(std::move(each)));
  return line;
}

}  // namespace

std::vector<RpcLine> RpcReader::Feed(std::string_view bytes) {
  std::vector<RpcLine> lines;
  while (true) {
    const std::string_view part = bytes.substr(0, bytes.find('\n'));
    if (!skipping_ && line_.size() + part.size() > max_line_bytes_) {
      lines.push_back(OverLimit(FormatSize(max_line_bytes_)));
      skipping_ = true;
    }
    if (!skipping_) line_ += part;
    if (part.size() == bytes.size()) return lines;
    if (!skipping_ && line_.find_first_not_of(" \t\r") != std::string::npos) {
      lines.push_back(ParseLine(line_));
    }
    line_.clear();
    skipping_ = false;
    bytes.remove_prefix(part.size() + 1);
  }
}

Json Success(Json result) { return {{"result", std::move(result)}}; }

Json Failure(int code, std::string_view message) {
  return {{"error", {{"code", code}, {"message", message}}}};
}

Json Response(const Json& id, Json outcome) {
  outcome["jsonrpc"] = "2.0";
  outcome["id"] = id;
  return outcome;
}

Json Notification(std::string_view method, Json params) {
  return {{"jsonrpc", "2.0"}, {"method", method}, {"params", std::move(params)}};
}

Json Request(const Json& id, std::string_view method, Json params) {
  Json request = Notification(method, std::move(params));
  request["id"] = id;
  return request;
}

std::string Serialised(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

const Json& Member(const Json& object, const char* key) {
  static const Json& null = *new Json();
  const auto found = object.find(key);
  return found != object.end() ? *found : null;
}

std::string TextMember(const Json& object, const char* key) {
  const Json& member = Member(object, key);
  return member.is_string() ? member.get<std::string>() : "";
}

}  // namespace snapvm::cli::mcp
