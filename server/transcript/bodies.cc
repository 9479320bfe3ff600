#include "server/transcript/bodies.h"

#include <algorithm>

#include "base/text.h"
#include "server/transcript/arguments.h"
#include "server/transcript/decompress.h"
#include "server/transcript/event_stream.h"
#include "server/transcript/items.h"

namespace snapvm::server::transcript {
namespace {

constexpr std::string_view kUnknownFormat =
    "is not of Anthropic's Messages, or OpenAI's Responses or Chat Completions";

// Returns how many items are context.
size_t ReadConversation(const Json& request, std::vector<Item>& items) {
  ItemReader reader(items);
  for (const char* key : {"system", "instructions"}) {
    reader.ReadContent(Member(request, key), Item::SYSTEM);
  }
  for (const char* key : {"tools", "functions", "mcp_servers"}) {
    for (const Json& tool : ListOf(request, key)) reader.ReadToolDefinition(tool);
  }
  size_t context = items.size();
  for (const char* key : {"messages", "input"}) {
    if (!Member(request, key).is_array()) reader.ReadContent(Member(request, key), Item::PROMPT);
    for (const Json& message : ListOf(request, key)) {
      if (reader.ReadMessage(message)) context = items.size();
    }
  }
  // OpenAI's system prompts are the first messages.
  const auto sets_up = [&](size_t i) {
    return items[i].kind() == Item::SYSTEM || items[i].kind() == Item::TOOL_DEFINITION;
  };
  size_t first = 0;
  while (first < items.size() && sets_up(first)) ++first;
  return std::max(context, first);
}

void ReadUsage(const Json& usage, v1::ModelCall& call) {
  // Anthropic's `input_tokens` leaves out what has to do with its cache. OpenAI's does not.
  const uint64_t cache_reads = CountOf(usage, "cache_read_input_tokens");
  call.set_input_tokens(CountOf(usage, "input_tokens") + CountOf(usage, "prompt_tokens") +
                        cache_reads + CountOf(usage, "cache_creation_input_tokens"));
  call.set_cached_input_tokens(cache_reads +
                               CountOf(Member(usage, "input_tokens_details"), "cached_tokens") +
                               CountOf(Member(usage, "prompt_tokens_details"), "cached_tokens"));
  call.set_output_tokens(CountOf(usage, "output_tokens") + CountOf(usage, "completion_tokens"));
}

std::string ErrorText(const Json& error) {
  const std::string& message = TextOf(error, "message");
  if (message.empty()) return Readable(error);
  const std::string& code = TextOf(error, TextOf(error, "code").empty() ? "type" : "code");
  return Cat(code, code.empty() ? "" : ": ", message);
}

// Returns whether it has the shape of an answer.
bool ReadOutput(const Json& answer, BodyContent& content) {
  ItemReader reader(content.items);
  v1::ModelCall& call = content.call;
  call.set_model(TextOf(answer, "model"));
  ReadUsage(Member(answer, "usage"), call);
  for (const std::string& reason :
       {TextOf(answer, "status"), TextOf(Member(answer, "incomplete_details"), "reason"),
        TextOf(answer, "stop_reason")}) {
    if (!reason.empty()) call.set_stop_reason(reason);
  }
  reader.ReadContent(Member(answer, "content"), Item::ANSWER);
  for (const Json& item : ListOf(answer, "output")) reader.ReadMessage(item);
  for (const Json& choice : ListOf(answer, "choices")) {
    const Json& message = Member(choice, "message");
    reader.ReadMessage(message.is_null() ? choice : message);
    call.set_stop_reason(TextOf(choice, "finish_reason"));
  }
  if (const Json& error = Member(answer, "error"); !error.is_null()) {
    reader.Add(Item::ERROR, ErrorText(error));
  }
  return !content.items.empty() || Member(answer, "content").is_array() ||
         Member(answer, "output").is_array() || Member(answer, "choices").is_array();
}

void ReadAnswerBody(int status, const RawBody& body, BodyContent& content) {
  ItemReader reader(content.items);
  const auto [bytes, problem] = Decompress(body.bytes, body.encoding);
  if (!problem.empty()) {
    reader.AddGap(Cat("the answer ", problem));
    if (bytes.empty()) return;
  }
  if (status / 100 != 2) {
    const ParsedJson parsed = ParseJson(bytes);
    const Json& error = Member(parsed.value, "error");
    reader.Add(Item::ERROR, Cat("HTTP ", status, bytes.empty() ? "" : ": ",
                                error.is_null() ? bytes : ErrorText(error)));
    // A client may act on it all the same.
    if (error.is_null()) ReadOutput(parsed.value, content);
  } else if (IsEventStream(bytes)) {
    const AssembledAnswer assembled = Assemble(bytes);
    ReadOutput(assembled.answer, content);
    for (const auto& [cause, raw] : assembled.gaps) reader.AddGap(cause, raw);
    if (!assembled.ended) reader.AddGap("the answer broke off");
  } else if (const ParsedJson parsed = ParseJson(bytes); !parsed.problem.empty()) {
    reader.AddGap(Cat("the answer ", body.whole ? parsed.problem : "broke off"), bytes);
  } else if (!ReadOutput(parsed.value, content)) {
    reader.AddGap(Cat("the answer ", kUnknownFormat), bytes);
  } else if (parsed.repeats_a_key) {
    reader.AddGap("the answer repeats a key, and only its last value is shown", bytes);
  }
}

}  // namespace

BodyContent ReadRequest(const RawBody& body) {
  BodyContent content;
  ItemReader reader(content.items);
  size_t context = 0;
  const auto [bytes, problem] = Decompress(body.bytes, body.encoding);
  if (!problem.empty()) {
    reader.AddGap(Cat("the request ", problem), bytes);
  } else if (const ParsedJson parsed = ParseJson(bytes); !parsed.problem.empty()) {
    reader.AddGap(Cat("the request ", body.whole ? parsed.problem : "was cut short"), bytes);
  } else if (!parsed.value.contains("messages") && !parsed.value.contains("input")) {
    reader.AddGap(Cat("the request ", kUnknownFormat), bytes);
  } else {
    content.call.set_model(TextOf(parsed.value, "model"));
    context = ReadConversation(parsed.value, content.items);
    if (parsed.repeats_a_key) {
      reader.AddGap("the request repeats a key, and only its last value is shown", bytes);
    }
  }
  for (size_t i = 0; i < content.items.size(); ++i) {
    content.items[i].set_source(i < context ? Item::CONTEXT : Item::REQUEST);
  }
  return content;
}

BodyContent ReadAnswer(int status, const RawBody& body) {
  BodyContent content;
  if (status <= 0) {
    ItemReader(content.items).AddGap("no answer came");
  } else {
    content.call.set_status(status);
    ReadAnswerBody(status, body, content);
  }
  for (Item& item : content.items) item.set_source(Item::MODEL);
  return content;
}

}  // namespace snapvm::server::transcript
