#include "server/transcript/event_stream.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "server/transcript/limits.h"

namespace snapvm::server::transcript {
namespace {

constexpr size_t kMaxStreamGaps = 4;

std::string_view WithoutBom(std::string_view body) {
  return body.substr(body.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

// Gives `take` each event's data, also that of a last event with no end, until it returns false.
template <typename Take>
void ForEachEvent(std::string_view stream, const Take& take) {
  std::string data;
  while (!stream.empty()) {
    const size_t end = std::min(stream.find_first_of("\r\n"), stream.size());
    std::string_view line = stream.substr(0, end);
    stream.remove_prefix(end);
    stream.remove_prefix(stream.starts_with("\r\n") ? 2 : stream.empty() ? 0 : 1);
    if (line.starts_with("data:")) {
      line.remove_prefix(line.starts_with("data: ") ? 6 : 5);
      data.append(data.empty() ? "" : "\n").append(line);
    }
    if ((line.empty() || stream.empty()) && !data.empty() && !take(std::exchange(data, {}))) return;
  }
}

// These two make `parent` and its member what they must be, whatever the stream has put there.
Json& Slot(Json& parent, const char* key) {
  if (!parent.is_object()) parent = Json::object();
  return parent[key];
}

void AppendTo(Json& parent, const char* key, const std::string& more) {
  if (more.empty()) return;
  Json& text = Slot(parent, key);
  if (!text.is_string()) text = "";
  text.get_ref<std::string&>() += more;
}

void CopyMember(const Json& from, const char* key, Json& to) {
  if (const Json& value = Member(from, key); !value.is_null()) Slot(to, key) = value;
}

class Assembler {
 public:
  // Returns whether to go on.
  bool Take(const std::string& data) {
    if (data == "[DONE]") return out_.ended = true;
    const ParsedJson parsed = ParseJson(data);
    const Json& event = parsed.value;
    const std::string& type = TextOf(event, "type");
    values_ = parsed.values;
    if (parsed.repeats_a_key) AddGap("an event of the answer repeats a key", data);
    if (!parsed.problem.empty()) {
      AddGap(Cat("an event of the answer ", parsed.problem), data);
    } else if (type == "error" || !Member(event, "error").is_null()) {
      out_.answer["error"] = Member(event, "error").is_null() ? event : Member(event, "error");
      out_.ended = true;
    } else if (Member(event, "choices").is_array()) {
      TakeChatChunk(event);
    } else if (type.starts_with("response.")) {
      TakeResponseEvent(type, event);
    } else if (!TakeMessageEvent(type, event) && type != "ping" && type != "keepalive") {
      AddGap("the answer has an event of an unknown kind", data);
    }
    if (kept_values_ <= kMaxJsonValues) return true;
    out_.gaps.push_back({Cat("the answer has over ", kMaxJsonValues, " values"), ""});
    return false;
  }

  AssembledAnswer Finish() && {
    for (Json& block : blocks_) out_.answer["content"].push_back(std::move(block));
    for (Json& item : output_.empty() ? final_output_ : output_) {
      out_.answer["output"].push_back(std::move(item));
    }
    for (auto& [index, choice] : choices_) {
      for (auto& [number, call] : choice.calls) {
        Slot(choice.message, "tool_calls").push_back(std::move(call));
      }
      Slot(choice.message, "role") = "assistant";
      out_.answer["choices"].push_back(
          {{"message", std::move(choice.message)}, {"finish_reason", choice.finish_reason}});
    }
    return std::move(out_);
  }

 private:
  struct Choice {  // NOLINT(bugprone-exception-escape)
    Json message;
    std::map<uint64_t, Json> calls;
    std::string finish_reason;
  };

  // Anthropic's. Returns whether it knows the event.
  bool TakeMessageEvent(const std::string& type, const Json& event) {
    const Json& delta = Member(event, "delta");
    if (type == "message_start") {
      const Json& message = Member(event, "message");
      for (const char* key : {"model", "usage"}) CopyMember(message, key, out_.answer);
      for (const Json& block : ListOf(message, "content")) blocks_.push_back(block);
      kept_values_ += values_;
    } else if (type == "content_block_start") {
      open_blocks_[CountOf(event, "index")] = blocks_.size();
      blocks_.push_back(Member(event, "content_block"));
      kept_values_ += values_;
    } else if (type == "content_block_delta") {
      const auto open = open_blocks_.find(CountOf(event, "index"));
      return open != open_blocks_.end() && TakeBlockDelta(delta, blocks_[open->second]);
    } else if (type == "message_delta") {
      CopyMember(delta, "stop_reason", out_.answer);
      for (const char* key : {"input_tokens", "output_tokens", "cache_read_input_tokens",
                              "cache_creation_input_tokens"}) {
        CopyMember(Member(event, "usage"), key, out_.answer["usage"]);
      }
    } else if (type == "message_stop") {
      out_.ended = true;
    } else {
      return type == "content_block_stop";
    }
    return true;
  }

  static bool TakeBlockDelta(const Json& delta, Json& block) {
    const std::string& type = TextOf(delta, "type");
    if (type == "text_delta") {
      AppendTo(block, "text", TextOf(delta, "text"));
    } else if (type == "thinking_delta") {
      AppendTo(block, "thinking", TextOf(delta, "thinking"));
    } else if (type == "input_json_delta") {
      AppendTo(block, "input", TextOf(delta, "partial_json"));
    } else if (type == "compaction_delta") {
      AppendTo(block, "content", TextOf(delta, "content"));
    } else {
      return type == "signature_delta" || type == "citations_delta";
    }
    return true;
  }

  // OpenAI's Responses. Each item comes whole at its end, so deltas count only if that never comes.
  void TakeResponseEvent(const std::string& type, const Json& event) {
    const uint64_t index = CountOf(event, "output_index");
    const auto open = open_output_.find(index);
    if (type == "response.output_item.added" ||
        (type == "response.output_item.done" && open == open_output_.end())) {
      if (type.ends_with(".added")) open_output_[index] = output_.size();
      output_.push_back(Member(event, "item"));
      kept_values_ += values_;
    } else if (type == "response.output_item.done") {
      output_[open->second] = Member(event, "item");
      open_output_.erase(open);
      kept_values_ += values_;
    } else if (type.ends_with(".delta") && open != open_output_.end()) {
      const char* key = type.find("arguments") != type.npos ? "arguments"
                        : type.find("input") != type.npos   ? "input"
                        : type.find("summary") != type.npos ? "summary"
                                                            : "content";
      AppendTo(output_[open->second], key, TextOf(event, "delta"));
    } else if (const Json& response = Member(event, "response"); response.is_object()) {
      for (const char* key : {"model", "usage", "error", "incomplete_details"}) {
        CopyMember(response, key, out_.answer);
      }
      if (type == "response.created" || type == "response.in_progress" ||
          type == "response.queued") {
        return;
      }
      CopyMember(response, "status", out_.answer);
      final_output_ = ListOf(response, "output");
      if (!open_output_.empty() && final_output_.size() >= output_.size()) {
        output_.clear();
        open_output_.clear();
      }
      out_.ended = true;
    }
  }

  void TakeChatChunk(const Json& chunk) {
    constexpr size_t kValuesOfEntry = 8;
    for (const char* key : {"model", "usage"}) CopyMember(chunk, key, out_.answer);
    for (const Json& piece : ListOf(chunk, "choices")) {
      const auto [found, added] = choices_.try_emplace(CountOf(piece, "index"));
      if (added) kept_values_ += kValuesOfEntry;
      Choice& choice = found->second;
      const Json& delta = Member(piece, "delta");
      for (const char* key : {"content", "refusal", "reasoning", "reasoning_content"}) {
        AppendTo(choice.message, key, TextOf(delta, key));
      }
      TakeCallDelta(delta, "function_call", choice.message);
      for (const Json& more : ListOf(delta, "tool_calls")) {
        const auto [call, begun] = choice.calls.try_emplace(CountOf(more, "index"));
        if (begun) kept_values_ += kValuesOfEntry;
        if (!TextOf(more, "id").empty()) CopyMember(more, "id", call->second);
        for (const char* key : {"function", "custom"}) TakeCallDelta(more, key, call->second);
      }
      if (!TextOf(piece, "finish_reason").empty()) {
        choice.finish_reason = TextOf(piece, "finish_reason");
        out_.ended = true;
      }
    }
  }

  static void TakeCallDelta(const Json& delta, const char* member, Json& call) {
    const Json& more = Member(delta, member);
    if (!more.is_object()) return;
    Json& tool = Slot(call, member);
    if (!TextOf(more, "name").empty()) CopyMember(more, "name", tool);
    for (const char* key : {"arguments", "input"}) AppendTo(tool, key, TextOf(more, key));
  }

  void AddGap(std::string cause, const std::string& raw) {
    if (out_.gaps.size() < kMaxStreamGaps) {
      out_.gaps.push_back({std::move(cause), raw});
    } else if (out_.gaps.size() == kMaxStreamGaps) {
      out_.gaps.push_back({"more of the answer's events were not understood", ""});
    }
  }

  AssembledAnswer out_;
  size_t values_ = 0;  // Of the present event.
  size_t kept_values_ = 0;
  Json::array_t blocks_;
  Json::array_t output_;
  Json::array_t final_output_;
  // From the stream's index to the place in one of those lists.
  std::map<uint64_t, size_t> open_blocks_;
  std::map<uint64_t, size_t> open_output_;
  std::map<uint64_t, Choice> choices_;
};

}  // namespace

bool IsEventStream(std::string_view body) {
  body = WithoutBom(body);
  body.remove_prefix(std::min(body.find_first_not_of("\r\n"), body.size()));
  return body.starts_with("data:") || body.starts_with("event:") || body.starts_with(":") ||
         body.starts_with("id:") || body.starts_with("retry:");
}

AssembledAnswer Assemble(std::string_view stream) {
  Assembler assembler;
  ForEachEvent(WithoutBom(stream), [&](const std::string& data) { return assembler.Take(data); });
  return std::move(assembler).Finish();
}

}  // namespace snapvm::server::transcript
