#include "server/transcript/items.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/text.h"
#include "server/transcript/arguments.h"
#include "storage/object.h"

namespace snapvm::server::transcript {
namespace {

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

const Json& FirstMember(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const Json& member = Member(object, key); !member.is_null()) return member;
  }
  return Member(nullptr, "");
}

// Without what differs when a request repeats it.
Json Essence(Json block) {
  if (block.is_object()) {
    for (const char* key : {"cache_control", "id", "status"}) block.erase(key);
  }
  return block;
}

bool IsTextBlock(const Json& block) {
  return Member(block, "text").is_string() &&
         IsOneOf(TextOf(block, "type"),
                 {"text", "input_text", "output_text", "summary_text", "reasoning_text"});
}

bool IsAttachment(const Json& block) {
  return IsOneOf(TextOf(block, "type"),
                 {"image", "document", "redacted_thinking", "input_image", "input_file",
                  "input_audio", "image_url", "file", "computer_screenshot", "compaction",
                  "image_generation_call", "container_upload"});
}

std::string SizeAndHash(std::string_view data) {
  return Cat(data.size(), " bytes, BLAKE2b-256 ", Hex(storage::ObjectId::Of(data).bytes()));
}

}  // namespace

bool ItemReader::ReadMessage(const Json& message) {
  const std::string& type = TextOf(message, "type");
  const std::string& role = TextOf(message, "role");
  const Json& content = Member(message, "content");
  if (type == "reasoning") {
    ReadReasoning(message);
    return true;
  }
  if (IsAttachment(message)) {
    AddAttachment(message);
    return true;
  }
  if (type.ends_with("_call") || type == "mcp_approval_request") {
    ReadCall(message);
    return true;
  }
  if (type.ends_with("_output") && role.empty()) {
    AddResult(Readable(FirstMember(message, {"call_id", "id"})),
              FirstMember(message, {"output", "tools"}), TextOf(message, "status") == "failed");
  } else if (type == "additional_tools" || type == "mcp_list_tools") {
    for (const Json& tool : ListOf(message, "tools")) ReadToolDefinition(tool);
  } else if (role == "assistant") {
    AddText(Item::THINKING, Readable(FirstMember(message, {"reasoning_content", "reasoning"})));
    ReadContent(content, Item::ANSWER);
    ReadChatMembers(message);
    return true;
  } else if (role == "user") {
    ReadContent(content, Item::PROMPT);
  } else if (role == "system" || role == "developer") {
    ReadContent(content, Item::SYSTEM);
  } else if (role == "tool" || role == "function") {
    AddResult(TextOf(message, "tool_call_id"), content, false);
  } else {
    AddGap("a message of an unknown kind", Dump(Essence(message)));
  }
  return false;
}

void ItemReader::ReadContent(const Json& content, Item::Kind kind) {
  if (content.is_array()) {
    for (const Json& block : content) ReadBlock(block, kind);
  } else if (!content.is_null()) {
    ReadBlock(content, kind);
  }
}

void ItemReader::ReadBlock(const Json& block, Item::Kind kind) {
  const std::string& type = TextOf(block, "type");
  if (block.is_string()) {
    AddText(kind, block.get_ref<const std::string&>());
  } else if (IsTextBlock(block)) {
    AddText(kind, TextOf(block, "text"));
  } else if (type == "refusal") {
    AddText(kind, Readable(Member(block, "refusal")));
  } else if (type == "thinking") {
    AddText(Item::THINKING, Readable(Member(block, "thinking")));
  } else if (type.ends_with("tool_use")) {
    AddCall(TextOf(block, "name"), TextOf(block, "id"), Member(block, "input"));
  } else if (type.ends_with("tool_result")) {
    AddResult(TextOf(block, "tool_use_id"), Member(block, "content"),
              Member(block, "is_error") == true);
  } else if (type == "compaction" && Member(block, "content").is_string()) {
    AddText(kind, TextOf(block, "content"));
  } else if (IsAttachment(block)) {
    AddAttachment(block);
  } else {
    AddGap("a block of an unknown kind", Dump(Essence(block)));
  }
}

void ItemReader::ReadChatMembers(const Json& message) {
  AddText(Item::ANSWER, TextOf(message, "refusal"));
  for (const Json& call : ListOf(message, "tool_calls")) {
    const Json& tool = FirstMember(call, {"function", "custom"});
    if (tool.is_object()) {
      AddCall(TextOf(tool, "name"), TextOf(call, "id"), FirstMember(tool, {"arguments", "input"}));
    } else {
      AddGap("a tool call of an unknown kind", Dump(call));
    }
  }
  if (const Json& call = Member(message, "function_call"); call.is_object()) {
    AddCall(TextOf(call, "name"), "", Member(call, "arguments"));
  }
  if (const Json& audio = Member(message, "audio"); audio.is_object()) {
    Add(Item::ATTACHMENT, SizeAndHash(Dump(audio))).set_name("audio");
  }
}

void ItemReader::ReadReasoning(const Json& reasoning) {
  const size_t before = items_.size();
  ReadContent(Member(reasoning, "summary"), Item::THINKING);
  ReadContent(Member(reasoning, "content"), Item::THINKING);
  const std::string& encrypted = TextOf(reasoning, "encrypted_content");
  if (items_.size() == before && !encrypted.empty()) {
    Add(Item::THINKING, Cat("encrypted, ", SizeAndHash(encrypted)));
  }
}

void ItemReader::ReadCall(const Json& call) {
  const std::string& type = TextOf(call, "type");
  std::string name = TextOf(call, "name");
  if (name.empty()) name = type.substr(0, type.rfind("_call"));
  // A tool that the server runs has only an `id`, which a client may drop from its history.
  const std::string& id = TextOf(call, "call_id");
  const Json& input = FirstMember(
      call, {"arguments", "input", "action", "actions", "operation", "code", "queries"});
  AddCall(name, id, input.is_null() ? Essence(call) : input);
  if (const Json& result = FirstMember(call, {"output", "outputs", "results", "error"});
      !result.is_null()) {
    AddResult(id, result, !Member(call, "error").is_null());
  }
}

void ItemReader::ReadToolDefinition(const Json& tool) {
  const Json& inner = FirstMember(tool, {"function", "custom"});
  Add(Item::TOOL_DEFINITION, Dump(Essence(tool)))
      .set_name(Readable(FirstMember(inner.is_object() ? inner : tool, {"name", "type"})));
}

Item& ItemReader::Add(Item::Kind kind, std::string text) {
  Item& item = items_.emplace_back();
  item.set_kind(kind);
  item.set_text(std::move(text));
  return item;
}

void ItemReader::AddGap(std::string_view cause, std::string_view raw) {
  Add(Item::GAP, Cat(cause, raw.empty() ? "" : "\n", raw));
}

void ItemReader::AddText(Item::Kind kind, const std::string& text) {
  if (!text.empty()) Add(kind, text);
}

void ItemReader::AddCall(const std::string& name, const std::string& id, const Json& input) {
  Item& item = Add(Item::TOOL_CALL, ReadableArguments(input));
  item.set_name(name);
  item.set_call_id(id);
}

void ItemReader::AddResult(const std::string& id, const Json& content, bool failed) {
  const size_t index = items_.size();
  Add(Item::TOOL_RESULT, "").set_call_id(id);
  items_[index].set_failed(failed);
  std::string text;
  const auto read = [&](const Json& block) {
    if (IsAttachment(block)) return AddAttachment(block);
    if (!text.empty()) text += '\n';
    text += IsTextBlock(block) ? TextOf(block, "text") : Readable(block);
  };
  if (content.is_array()) {
    for (const Json& block : content) read(block);
  } else {
    read(content);
  }
  items_[index].set_text(std::move(text));
}

void ItemReader::AddAttachment(const Json& block) {
  const Json& source = Member(block, "source");
  const std::string& media_type = TextOf(source, "media_type");
  const Json& data =
      source.is_object()
          ? Member(source, "data")
          : FirstMember(block, {"data", "image_url", "file_data", "result", "encrypted_content"});
  Add(Item::ATTACHMENT,
      SizeAndHash(data.is_string() ? data.get_ref<const std::string&>() : Dump(Essence(block))))
      .set_name(media_type.empty() ? TextOf(block, "type") : media_type);
}

}  // namespace snapvm::server::transcript
