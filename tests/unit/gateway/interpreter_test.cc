// Between E2B's /execute and the guest's interpreter.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/gateway/e2b/interpreter/cell_output.h"
#include "clients/gateway/e2b/interpreter/program.h"

namespace snapvm::gateway::interpreter_test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// "TYPE:TEXT" for each line.
std::vector<std::string> Events(const std::string& lines) {
  std::vector<std::string> events;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const Json event = Json::parse(std::string(line));
    events.push_back(Cat(event.value("type", ""), ":", event.value("text", "")));
  }
  return events;
}

TEST(CellOutput, KeepsCharactersWholeAndSendsOnlyAscii) {
  CellOutput output;
  std::string lines;
  for (const char byte : std::string("\x1e\na\u2028😀\xff"))
    lines += output.AddStdout({&byte, 1}, 7);
  lines += output.Finish(7).value();
  EXPECT_THAT(Events(lines), ElementsAre("stdout:a", "stdout:\u2028", "stdout:😀", "stdout:\ufffd"));
  EXPECT_TRUE(std::ranges::all_of(lines, [](unsigned char byte) { return byte < 0x80; }));
}

TEST(CellOutput, PassesARecordOnAsItComesAndKeepsStderrOutOfIt) {
  CellOutput output;
  EXPECT_EQ(output.AddStderr("early", 0).value(), "");
  EXPECT_FALSE(output.accepted());
  std::string lines = output.AddStdout("\x1e\n", 0);
  lines += output.AddStdout("text\x1e{\"type\":", 0);
  EXPECT_TRUE(lines.ends_with("{\"type\":") && output.in_line());
  lines += output.AddStderr("late", 0).value();
  lines += output.AddStdout("\"result\"}\n", 0);
  EXPECT_THAT(Events(lines), ElementsAre("stderr:early", "stdout:text", "result:", "stderr:late"));
}

TEST(CellOutput, ARecordThatNeverEndsHoldsBoundedStderrAndFails) {
  CellOutput output;
  output.AddStdout("\x1e{", 0);
  EXPECT_TRUE(output.AddStderr(std::string(CellOutput::kMaxHeldBytes, 'x'), 0).ok());
  EXPECT_TRUE(absl::IsDataLoss(output.AddStderr("x", 0).status()));
  EXPECT_TRUE(absl::IsDataLoss(output.Finish(0).status()));
}

TEST(CellRequest, CodeIsInTheArgumentsUnlessLinuxWouldRefuseIt) {
  for (const std::string& code : {std::string("1"), std::string(kMiB, 'x')}) {
    const CellCommand cell = ParseCellRequest({{"code", code}}).value();
    std::string joined;
    for (int i = 3; i < cell.spec.argv_size(); ++i) {
      EXPECT_LT(cell.spec.argv(i).size(), 128 * kKiB);
      joined += cell.spec.argv(i);
    }
    EXPECT_TRUE(joined == code && !cell.spec.open_input());
  }
  for (const std::string& code : {std::string("a\0b", 3), std::string(kMiB + 1, 'x')}) {
    const CellCommand cell = ParseCellRequest({{"code", code}}).value();
    EXPECT_TRUE(cell.input == code && cell.spec.open_input() && cell.spec.argv_size() == 3);
  }
}

TEST(CellRequest, AnErrorNamesItsCause) {
  for (const auto& [body, cause] : std::map<std::string, std::string>{
           {"{}", "no code"},
           {R"({"code": 1})", "code"},
           {R"({"code": "", "context_id": "a", "language": "bash"})", "not both"},
           {R"({"code": "", "language": "java"})", "'java'"},
           {R"({"code": "", "env_vars": {"A=B": ""}})", "'A=B'"}}) {
    EXPECT_THAT(ParseCellRequest(Json::parse(body)).status().ToString(), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace snapvm::gateway::interpreter_test
