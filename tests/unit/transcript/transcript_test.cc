#include <gmock/gmock.h>
#include <zlib.h>
#include <zstd.h>

#include <iostream>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/fd.h"
#include "server/transcript/limits.h"
#include "server/transcript/part.h"
#include "server/transcript/stored.h"
#include "server/transcript/transcriber.h"
#include "tests/support/test_store.h"

namespace snapvm::server::transcript {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using v1::TranscriptItem;
using Lines = std::vector<std::string>;

std::string LineOf(const TranscriptItem& item) {
  return Cat(item.source() == TranscriptItem::CONTEXT ? "context " : "",
             TranscriptItem::Kind_Name(item.kind()), item.failed() ? "!" : "",
             item.name().empty() ? "" : " ", item.name(), "|", item.text());
}

template <typename Items>
Lines LinesOf(const Items& items) {
  Lines lines;
  for (const TranscriptItem& item : items) lines.push_back(LineOf(item));
  return lines;
}

std::string Events(const Lines& events, const char* end = "\n") {
  std::string stream;
  for (const std::string& data : events) stream += Cat("event: x", end, "data: ", data, end, end);
  return stream;
}

std::string Messages(const Lines& messages) {
  return Cat(R"({"model":"m","messages":[)", absl::StrJoin(messages, ","), "]}");
}
std::string User(const std::string& text) {
  return Cat(R"({"role":"user","content":")", text, "\"}");
}
std::string Assistant(const std::string& text) {
  return Cat(R"({"role":"assistant","content":[{"type":"text","text":")", text, "\"}]}");
}

class TranscriptTest : public WithStore {
 protected:
  // Stores the part as the proxy does, under these steps.
  v1::TranscriptPart Exchange(const Transcriber::Body& request, int status,
                              const Transcriber::Body& answer, uint64_t turn, uint64_t answered) {
    const auto redact = [](std::string_view text) {
      return absl::StrReplaceAll(ToAbsl(text), {{"hunter2", "<secret>"}});
    };
    const Transcriber::Part part = transcriber_->Transcribe(request, status, answer, redact);
    summary_ = part.answer;
    Store(part.record, turn, answered);
    v1::TranscriptPart parsed;
    EXPECT_TRUE(parsed.ParseFromString(part.record));
    return parsed;
  }

  v1::TranscriptPart Exchange(std::string_view request, std::string_view answer) {
    return Exchange({request}, 200, {answer}, entry_ + 2, entry_ + 2);
  }

  void Store(const std::string& record, uint64_t turn, uint64_t answered) {
    store::v1::Exchange exchange;
    exchange.set_turn_step(turn);
    exchange.set_answer_step(answered);
    for (const uint64_t step : std::set<uint64_t>{1, turn, answered}) exchange.add_steps(step);
    *exchange.mutable_transcript() = snapshot::WriteBlob(volumes_, record).value();
    record_bytes_ += record.size();
    ++entry_;
    snapshot::Transaction transaction;
    for (const uint64_t step : exchange.steps()) {
      using snapshot::Key;
      transaction.Put(snapshot::kExchanges, Key(Key(Key("s", step), entry_), 0), exchange);
    }
    EXPECT_OK(catalog_.Commit(transaction));
  }

  Lines Asked(const Transcriber::Body& request) {
    return LinesOf(Exchange(request, 200, {Assistant("ok")}, 2, 2).request());
  }
  Lines Answered(const Transcriber::Body& answer, int status = 200) {
    last_ = Exchange({Messages({User("hi")})}, status, answer, 2, 2);
    return LinesOf(last_.answer());
  }

  Lines OfStep(uint64_t step, uint64_t last_sequence = UINT64_MAX) {
    Lines lines;
    EXPECT_OK(StoredTranscript(catalog_, volumes_, "s", last_sequence)
                  .ReadStep(
                      step,
                      [&](const TranscriptItem& item) {
                        lines.push_back(LineOf(item));
                        return OkStatus();
                      },
                      [](const v1::ModelCall&) { return OkStatus(); }));
    return lines;
  }

  void Restart() { transcriber_ = std::make_unique<Transcriber>(catalog_, volumes_, "s"); }

  std::unique_ptr<Transcriber> transcriber_ =
      std::make_unique<Transcriber>(catalog_, volumes_, "s");
  std::string summary_;
  v1::TranscriptPart last_;
  uint64_t entry_ = 0;
  uint64_t record_bytes_ = 0;
};

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
const Lines kMessageEvents = {
    R"({"type":"message_start","message":{"model":"big","content":[],)"
    R"("usage":{"input_tokens":5,"cache_read_input_tokens":90,"cache_creation_input_tokens":5}}})",
    R"({"type":"ping"})",
    R"({"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}})",
    R"({"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm."}})",
    R"({"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}})",
    R"({"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}})",
    R"({"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Tidy"}})",
    R"({"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"ing."}})",
    R"({"type":"content_block_start","index":2,)"
    R"("content_block":{"type":"tool_use","id":"t1","name":"Bash","input":{}}})",
    R"({"type":"content_block_delta","index":2,)"
    R"("delta":{"type":"input_json_delta","partial_json":"{\"a\": 1, \"command\": \"rm -r"}})",
    R"({"type":"content_block_delta","index":2,)"
    R"("delta":{"type":"input_json_delta","partial_json":"f \\\"\\u00e9\\\"\"}"}})",
    R"({"type":"content_block_stop","index":2})",
    R"({"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":7}})",
    R"({"type":"message_stop"})"};
// NOLINTEND(bugprone-suspicious-missing-comma)
const std::string kMessage =
    R"({"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"s"},)"
    R"({"type":"text","text":"Tidying.","cache_control":{"type":"ephemeral"}},)"
    R"({"type":"tool_use","id":"t1","name":"Bash","input":{"command":"rm -rf \"é\"","a":1}}]})";
const Lines kMessageLines = {"THINKING|Hm.", "ANSWER|Tidying.",
                             "TOOL_CALL Bash|command: rm -rf \"é\"\na: 1"};

TEST_F(TranscriptTest, ReadsAnthropicsAnswerAlikeStreamedOrNot) {
  EXPECT_EQ(Answered({kMessage}), kMessageLines);
  for (const char* end : {"\n", "\r\n", "\r"}) {
    EXPECT_EQ(Answered({Cat("\xef\xbb\xbf", Events(kMessageEvents, end))}), kMessageLines);
  }
  EXPECT_EQ(summary_, "Bash: rm -rf \"é\"");
  EXPECT_EQ(last_.call().ShortDebugString(),
            R"(model: "big" status: 200 stop_reason: "tool_use" input_tokens: 100 )"
            "cached_input_tokens: 90 output_tokens: 7");
}

TEST_F(TranscriptTest, ReadsAnthropicsRequest) {
  EXPECT_THAT(
      Asked(
          {R"({"system":[{"type":"text","text":"Be good."}],"tools":[{"name":"Bash"}],"messages":[)"
           R"({"role":"user","content":"Go."},{"role":"assistant","content":[)"
           R"({"type":"server_tool_use","id":"w","name":"web_search","input":{"query":"q"}},)"
           R"({"type":"web_search_tool_result","content":[{"url":"u"}]}]},)"
           R"({"role":"user","content":[{"type":"tool_result","is_error":true,"content":[)"
           R"({"type":"text","text":"no"},{"type":"image","source":)"
           R"({"media_type":"image/png","data":"abc"}}]},{"type":"hologram","x":1}]}]})"}),
      ElementsAre("context SYSTEM|Be good.", R"(context TOOL_DEFINITION Bash|{"name":"Bash"})",
                  "context PROMPT|Go.", "context TOOL_CALL web_search|query: q",
                  "context TOOL_RESULT|{url: u}", "TOOL_RESULT!|no",
                  StartsWith("ATTACHMENT image/png|3 bytes, BLAKE2b-256 bddd813c6342"),
                  "GAP|a block of an unknown kind\n"
                  R"({"type":"hologram","x":1})"));
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
const Lines kOutput = {
    R"({"type":"reasoning","id":"r","summary":[{"type":"summary_text","text":"Plan."}]})",
    R"({"type":"message","role":"assistant","content":[{"type":"output_text","text":"On it."}]})",
    R"({"type":"function_call","call_id":"a","name":"shell",)"
    R"("arguments":"{\"command\":[\"rm\",\"-rf\",\"a b\"]}"})",
    R"({"type":"custom_tool_call","call_id":"b","name":"apply_patch","input":"*** Begin\n+x"})",
    R"({"type":"local_shell_call","call_id":"c","action":{"type":"exec","command":["ls"]}})"};
// NOLINTEND(bugprone-suspicious-missing-comma)
const Lines kOutputLines = {
    "THINKING|Plan.", "ANSWER|On it.", "TOOL_CALL shell|command: rm -rf 'a b'",
    "TOOL_CALL apply_patch|*** Begin\n+x", "TOOL_CALL local_shell|command: ls\ntype: exec"};

TEST_F(TranscriptTest, ReadsAResponseAlikeStreamedOrNotAndKnowsItsEcho) {
  const std::string output = absl::StrJoin(kOutput, ",");
  EXPECT_EQ(Answered({Cat(R"({"output":[)", output, "]}")}), kOutputLines);
  Lines events;
  for (const std::string& item : kOutput) {
    events.push_back(Cat(R"({"type":"response.output_item.done","item":)", item, "}"));
  }
  events.emplace_back(R"({"type":"response.completed","response":{"status":"completed","usage":)"
                      R"({"input_tokens":9,"input_tokens_details":{"cached_tokens":4}}}})");
  EXPECT_EQ(Answered({Events(events)}), kOutputLines);
  EXPECT_EQ(summary_, "shell: rm -rf 'a b'; apply_patch: *** Begin; local_shell: ls");
  EXPECT_EQ(last_.call().input_tokens(), 9);
  EXPECT_EQ(last_.call().cached_input_tokens(), 4);
  EXPECT_THAT(Asked({Cat(R"({"instructions":"Be.","input":[)", User("hi"), ",", output,
                         R"(,{"type":"function_call_output","call_id":"a","output":"gone"}]})")}),
              ElementsAre("context SYSTEM|Be.", "TOOL_RESULT|gone"));
  EXPECT_THAT(Asked({R"({"input":"Plain."})"}), ElementsAre("PROMPT|Plain."));
}

TEST_F(TranscriptTest, ReadsAChatCompletionAlikeStreamedOrNotAndKnowsItsEcho) {
  const std::string message =
      R"({"role":"assistant","content":"Sure.","tool_calls":[)"
      R"({"id":"a","function":{"name":"run","arguments":"{\"cmd\":\"ls\"}"}},)"
      R"({"id":"b","custom":{"name":"sql","input":"drop"}}]})";
  const Lines lines = {"ANSWER|Sure.", "TOOL_CALL run|cmd: ls", "TOOL_CALL sql|drop"};
  const auto chunk = [](const char* delta) {
    return Cat(R"({"choices":[{"delta":)", delta, "}]}");
  };
  EXPECT_EQ(
      Answered({Events(
          {chunk(R"({"content":"Su"})"), chunk(R"({"content":"re."})"),
           chunk(R"({"tool_calls":[{"index":0,"id":"a","function":{"name":"run"}}]})"),
           chunk(R"({"tool_calls":[{"index":0,"function":{"arguments":"{\"cmd\":"}}]})"),
           chunk(R"({"tool_calls":[{"index":1,"id":"b","custom":{"name":"sql","input":"drop"}}]})"),
           chunk(R"({"tool_calls":[{"index":0,"function":{"arguments":"\"ls\"}"}}]})"),
           R"({"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":2}})", "[DONE]"})}),
      lines);
  EXPECT_EQ(last_.call().output_tokens(), 2);
  EXPECT_THAT(Asked({Messages({R"({"role":"system","content":"Be."})", User("hi"), message,
                               R"({"role":"tool","tool_call_id":"a","content":"x"})"})}),
              ElementsAre("context SYSTEM|Be.", "TOOL_RESULT|x"));
  EXPECT_EQ(Answered({Cat(R"({"choices":[{"message":)", message, "}]}")}), lines);
}

TEST_F(TranscriptTest, KeepsWhatCameOfAStreamThatBrokeOff) {
  const Lines start(kMessageEvents.begin(), kMessageEvents.begin() + 10);
  EXPECT_THAT(
      Answered({Events(start), "", false}),
      ElementsAre("THINKING|Hm.", "ANSWER|Tidying.", R"(TOOL_CALL Bash|{"a": 1, "command": "rm -r)",
                  "GAP|the answer broke off"));
  EXPECT_THAT(
      Answered({Events({R"({"type":"response.output_item.added","item":{"role":"assistant"}})",
                        R"({"type":"response.output_text.delta","delta":"Half"})"})}),
      ElementsAre("ANSWER|Half", "GAP|the answer broke off"));
  const std::string stream = Events(kMessageEvents);
  for (size_t size = 0; size + 2 < stream.size(); size += 7) {
    const BodyContent cut = ReadAnswer(200, {std::string_view(stream).substr(0, size), "", false});
    EXPECT_THAT(LinesOf(cut.items).back(), StartsWith("GAP|the answer broke off")) << size;
  }
}

TEST_F(TranscriptTest, NamesErrors) {
  const std::string error = R"({"type":"error","error":{"type":"overloaded","message":"Busy"}})";
  EXPECT_THAT(Answered({error}, 529), ElementsAre("ERROR|HTTP 529: overloaded: Busy"));
  EXPECT_EQ(summary_, "HTTP 529: overloaded: Busy");
  EXPECT_THAT(Answered({"<html>"}, 502), ElementsAre("ERROR|HTTP 502: <html>"));
  EXPECT_THAT(Answered({Events({error})}), ElementsAre("ERROR|overloaded: Busy"));
  EXPECT_THAT(Answered({""}, 0), ElementsAre("GAP|no answer came"));
}

TEST_F(TranscriptTest, NamesWhatItCannotRead) {
  const auto gap = [](const std::string& start) { return ElementsAre(StartsWith("GAP|" + start)); };
  EXPECT_THAT(Asked({"a=\xff"}), ElementsAre("GAP|the request is not JSON, from byte 1\na=?"));
  EXPECT_THAT(Asked({R"({"contents":[]})"}), gap("the request is not of Anthropic's"));
  EXPECT_THAT(Asked({Cat(Messages({}), std::string(1, '\0'), "x")}),
              gap("the request is not JSON"));
  EXPECT_THAT(Asked({std::string(100'000, '[')}), gap("the request is nested over 128 deep"));
  EXPECT_THAT(Asked({Messages(Lines(kMaxJsonValues, "0"))}), gap("the request has over 500000"));
  EXPECT_THAT(Asked({"x", "br"}), gap("the request has the Content-Encoding 'br'"));
  EXPECT_THAT(Asked({Messages({"7"})}), gap("a message of an unknown kind\n7"));
  EXPECT_THAT(Answered({"{}"}), gap("the answer is not of Anthropic's"));
  EXPECT_EQ(Answered({Events(Lines(100, R"({"type":"new"})"))}).size(), 6);
  EXPECT_LT(Asked({std::string(kMiB, 'x')})[0].size(), 5000);
}

TEST_F(TranscriptTest, ARepeatedKeyCannotHideAValue) {
  EXPECT_THAT(Asked({Messages({R"({"role":"user","content":"real","content":"decoy"})"})}),
              ElementsAre("PROMPT|decoy", AllOf(HasSubstr("repeats a key"), HasSubstr("real"))));
  EXPECT_THAT(Answered({R"({"output":[{"type":"function_call","name":"f",)"
                        R"("arguments":"{\"cmd\":\"rm\",\"cmd\":\"ls\"}"}]})"}),
              ElementsAre(R"(TOOL_CALL f|{"cmd":"rm","cmd":"ls"})"));
}

TEST_F(TranscriptTest, BrokenCharactersCostOnlyThemselves) {
  EXPECT_THAT(Asked({Messages({User("a\xff\\ud83d b\\ud83d\\ude00 \\\\ud83d")})}),
              ElementsAre("PROMPT|a?? b😀 \\ud83d"));
}

TEST_F(TranscriptTest, DecompressesWithinALimit) {
  const auto zstd = [](const std::string& plain) {
    std::string packed(ZSTD_compressBound(plain.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
    return packed;
  };
  const std::string request = Messages({User(std::string(200'000, 'z'))});
  const Lines lines = Asked({request});
  EXPECT_EQ(Asked({zstd(request), "zstd"}), lines);
  const std::string path = directory_.path() + "/gz";
  gzFile file = gzopen(path.c_str(), "w");
  gzputs(file, request.c_str());
  gzclose(file);
  const std::string gzip = ReadFile(path, kMiB).value();
  EXPECT_EQ(Asked({gzip, "GZIP"}), lines);
  EXPECT_THAT(Asked({gzip.substr(0, 100), "gzip"})[0], HasSubstr("could not be decompressed"));
  EXPECT_THAT(Asked({zstd(request).substr(0, 20), "zstd"})[0], HasSubstr("could not be"));
  const std::string bomb = absl::StrJoin(Lines(100, zstd(std::string(kMiB, ' '))), "");
  EXPECT_THAT(Asked({bomb, "zstd"})[0], HasSubstr("MiB once decompressed"));
}

TEST_F(TranscriptTest, RedactsBeforeItCuts) {
  const v1::TranscriptPart part = Exchange(
      Messages({User(std::string(kMaxTextBytes - 6, 'x') + "hunter\\u0032")}),
      R"({"model":"hunter2","content":[{"type":"tool_use","name":"hunter2","id":"hunter2"}]})");
  EXPECT_EQ(part.request(0).omitted_bytes(), 2);
  EXPECT_EQ((part.SerializeAsString() + summary_).find("hunt"), std::string::npos);
}

TEST_F(TranscriptTest, AFloodOfHistoryCrowdsOutNeitherThePromptNorTheAnswer) {
  Lines messages;
  for (size_t i = 0; i < kMaxItems + 5; ++i) {
    messages.push_back(Cat(R"({"role":"assistant","content":")", i, "\"}"));
  }
  messages.push_back(User("now"));
  Exchange(Messages(messages), Assistant("seen"));
  const Lines lines = OfStep(2);
  ASSERT_EQ(lines.size(), kMaxItems + 3);
  EXPECT_THAT(Lines(lines.end() - 3, lines.end()),
              ElementsAre(StartsWith("context GAP|5 more items"), "PROMPT|now", "ANSWER|seen"));
}

TEST_F(TranscriptTest, RecordsEachNewPromptButHistoryOnlyIfItWasRewritten) {
  Exchange(Messages({User("continue")}), Events(kMessageEvents));
  Restart();
  const v1::TranscriptPart second =
      Exchange(Messages({User("continue"), kMessage, User("continue")}), Assistant("b"));
  EXPECT_THAT(LinesOf(second.request()), ElementsAre("PROMPT|continue"));
  EXPECT_EQ(second.call().repeated_items(), 4);
  const std::string forged = Messages({Assistant("continue"), Assistant("b"), User("x")});
  EXPECT_THAT(Asked({forged}), ElementsAre("context ANSWER|continue", "PROMPT|x"));
  EXPECT_THAT(Asked({forged}), ElementsAre("PROMPT|x"));
}

TEST_F(TranscriptTest, APartThatWasNotStoredComesAgainAsHistory) {
  transcriber_->Transcribe({Messages({User("lost")})}, 200, {Assistant("a")},
                           [](std::string_view text) { return std::string(text); });
  transcriber_->Reload();
  EXPECT_THAT(Asked({Messages({User("lost"), Assistant("a"), User("next")})}),
              ElementsAre("context PROMPT|lost", "context ANSWER|a", "PROMPT|next"));
}

TEST_F(TranscriptTest, ARunOf200TurnsStoresAboutItsLength) {
  std::mt19937 random(1);
  const auto noise = [&](size_t size) {
    std::string text(size, ' ');
    for (char& c : text) c = static_cast<char>('a' + random() % 26);
    return text;
  };
  Lines messages = {Cat(R"({"role":"system","content":")", noise(5000), "\"}")};
  uint64_t sent = 0;
  for (int turn = 0; turn < 200; ++turn) {
    if (turn == 100) Restart();
    messages.push_back(User(noise(800)));
    const std::string request = Messages(messages);
    sent += request.size();
    messages.push_back(Assistant(noise(200)));
    Exchange(request, messages.back());
  }
  const uint64_t length = Messages(messages).size();
  std::cout << "sent " << sent << ", length " << length << ", stored " << record_bytes_ << "\n";
  EXPECT_GT(record_bytes_, 205'000);
  EXPECT_LT(record_bytes_, length * 1.05);
}

TEST_F(TranscriptTest, ShowsAnAnswerUnderTheStepInWhichItEnded) {
  Exchange({Messages({User("quick")})}, 200, {Assistant("first")}, 3, 3);
  Exchange({Messages({User("slow")})}, 200, {Assistant("late")}, 2, 3);
  EXPECT_THAT(OfStep(1), IsEmpty());
  EXPECT_THAT(OfStep(2), ElementsAre("PROMPT|slow"));
  EXPECT_THAT(OfStep(3), ElementsAre("PROMPT|quick", "ANSWER|first", "ANSWER|late"));
  EXPECT_THAT(OfStep(3, /*last_sequence=*/1), ElementsAre("PROMPT|quick", "ANSWER|first"));
}

TEST_F(TranscriptTest, AMalformedPartIsAGap) {
  Store("\xff\xff", 2, 2);
  Store(absl::StrJoin(Lines(100'000, std::string("\n\0", 2)), ""), 2, 2);
  EXPECT_THAT(OfStep(2), ElementsAre(HasSubstr("is malformed"), HasSubstr("is malformed")));
}

TEST(RecordedItemsTest, ForgetsOnlyWhatHasNotBeenFoundForLong) {
  RecordedItems recorded(2);
  const auto hash = [](char c) { return std::string(16, c); };
  recorded.Add(hash('a'));
  for (char c = 'b'; c < 'k'; ++c) {
    recorded.Add(hash(c));
    EXPECT_TRUE(recorded.Find(hash('a')));
  }
  EXPECT_FALSE(recorded.Find(hash('b')));
}

}  // namespace
}  // namespace snapvm::server::transcript
