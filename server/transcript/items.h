// Reads the messages and blocks of Anthropic's Messages, and OpenAI's Responses and Chat
// Completions. Their shapes do not clash, so nothing here needs to know which it has.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/transcript/json.h"
#include "snapvm/v1/transcript.pb.h"

namespace snapvm::server::transcript {

using Item = v1::TranscriptItem;

// Appends items with no source or hash, and with their strings uncut. What it does not know
// becomes a GAP.
class ItemReader {
 public:
  explicit ItemReader(std::vector<Item>& items) : items_(items) {}

  // One of `messages`, `input` or `output`. Returns whether it is in the model's role.
  bool ReadMessage(const Json& message);

  // A string, a block or a list of blocks. `kind` is that of plain text.
  void ReadContent(const Json& content, Item::Kind kind);

  void ReadToolDefinition(const Json& tool);

  Item& Add(Item::Kind kind, std::string text);
  void AddGap(std::string_view cause, std::string_view raw = "");

 private:
  void ReadBlock(const Json& block, Item::Kind kind);
  void ReadChatMembers(const Json& message);
  void ReadReasoning(const Json& reasoning);
  void ReadCall(const Json& call);
  void AddText(Item::Kind kind, const std::string& text);
  void AddCall(const std::string& name, const std::string& id, const Json& input);
  void AddResult(const std::string& id, const Json& content, bool failed);
  void AddAttachment(const Json& block);

  std::vector<Item>& items_;
};

}  // namespace snapvm::server::transcript
