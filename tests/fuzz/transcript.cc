// A guest's request to its model, and the answer.

#include "server/transcript/limits.h"
#include "server/transcript/part.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::transcript_target {
namespace {

namespace transcript = server::transcript;
using v1::TranscriptItem;

// The parts are the request, the answer and their Content-Encoding.
bool Run(std::string_view input) {
  std::vector<std::string> parts = Parts(input);
  parts.resize(3);
  transcript::RecordedItems recorded;
  const auto transcribe = [&] {
    return transcript::MakePart(
        transcript::ReadRequest({parts[0], parts[2]}),
        transcript::ReadAnswer(200, {parts[1], parts[2]}),
        [](std::string_view text) { return std::string(text); }, recorded);
  };
  // Protobuf refuses a string that is not UTF-8.
  v1::TranscriptPart part;
  SNAPVM_CHECK(part.ParseFromString(transcribe().SerializeAsString()));
  SNAPVM_CHECK(part.ByteSizeLong() <= transcript::kMaxPartBytes);
  SNAPVM_CHECK(IsPrintable(transcript::SummaryOfAnswer(part)));

  bool understood = true;
  size_t context_bytes = 0;
  for (const auto* items : {&part.request(), &part.answer()}) {
    for (const TranscriptItem& item : *items) {
      understood &= item.kind() != TranscriptItem::GAP;
      if (item.source() == TranscriptItem::CONTEXT) context_bytes += item.ByteSizeLong();
    }
  }
  if (context_bytes > kMiB || part.request().size() >= static_cast<int>(transcript::kMaxItems)) {
    return understood;
  }
  const v1::TranscriptPart again = transcribe();
  SNAPVM_CHECK(again.answer_size() == part.answer_size());
  for (const TranscriptItem& item : again.request()) {
    SNAPVM_CHECK(item.source() == TranscriptItem::REQUEST);
  }
  return understood;
}

std::string Stream(const std::vector<const char*>& events) {
  std::string stream;
  for (const char* data : events) stream += Cat("data: ", data, "\n\n");
  return stream;
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
Inputs Seeds() {
  const std::string messages =
      R"({"system":"s","tools":[{"name":"t"}],"messages":[{"role":"assistant","content":[)"
      R"({"type":"tool_use","id":"1","name":"t","input":{"command":["a b",{"c":[1]}]}}]},)"
      R"({"role":"user","content":[{"type":"tool_result","content":[{"type":"text","text":"\ud83d"},)"
      R"({"type":"image","source":{"data":"x"}}]}]},{"role":"tool","content":"é"}]})";
  const std::string responses =
      R"({"instructions":"s","input":[{"type":"reasoning","encrypted_content":"x"},)"
      R"({"type":"function_call","arguments":"{\"a\":1}"},{"type":"function_call_output","output":"o"}]})";
  // A zstd frame with one raw block.
  const auto zstd = [](const std::string& plain) {
    return Cat("\x28\xb5\x2f\xfd\x20", BigEndian(plain.size(), 1),
               BigEndian(plain.size() << 3 | 1, 1), BigEndian(0, 2), plain);
  };
  return {
      Join(
          {messages,
           Stream(
               {R"({"type":"message_start","message":{"content":[],"usage":{"input_tokens":1}}})",
                R"({"type":"content_block_start","index":0,"content_block":{"type":"tool_use"}})",
                R"({"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta",)"
                R"("partial_json":"{}"}})",
                R"({"type":"message_delta","delta":{"stop_reason":"r"},"usage":{"output_tokens":1}})",
                R"({"type":"message_stop"})"})}),
      Join(
          {responses,
           Stream(
               {R"({"type":"response.output_item.added","item":{"role":"assistant"}})",
                R"({"type":"response.output_text.delta","delta":"a"})",
                R"({"type":"response.output_item.done","item":{"type":"shell_call","action":{}}})",
                R"({"type":"response.failed","response":{"error":{"message":"m"},"output":[]}})"})}),
      Join({messages, Stream({R"({"choices":[{"delta":{"content":"a","tool_calls":[{"index":0,)"
                              R"("id":"1","function":{"name":"f","arguments":"{}"}}]}}]})",
                              "[DONE]"})}),
      Join({responses, R"({"choices":[{"message":{"role":"assistant","content":"a"}}]})"}),
      Join({zstd(R"({"input":"a"})"), zstd(R"({"output":[]})"), "zstd"})};
}
// NOLINTEND(bugprone-suspicious-missing-comma)

const bool kRegistered = Register({"transcript", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::transcript_target
