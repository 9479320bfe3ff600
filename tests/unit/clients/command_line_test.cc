#include <gmock/gmock.h>

#include <csignal>

#include "absl/strings/str_split.h"
#include "clients/cli/help.h"
#include "clients/cli/operands.h"
#include "clients/cli/parser.h"
#include "clients/cli/snapctl.h"
#include "clients/cli/terminal.h"
#include "tests/support/testing.h"

namespace snapvm::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CommandLineTest : public ::testing::Test {
 protected:
  CommandLine Parse(const std::vector<std::string>& words) const {
    return ParseCommandLine(commands_, words);
  }

  const Commands commands_ = AllCommands();
};

TEST_F(CommandLineTest, GlobalOptionsMayStandAnywhere) {
  const CommandLine line = Parse({"--json", "snapshot", "--home=/h", "ls", "work", "--kept"});
  ASSERT_OK(line.status);
  EXPECT_EQ(line.command->name, "snapshot ls");
  EXPECT_EQ(line.arguments.Value("home"), "/h");
  EXPECT_TRUE(line.arguments.Has("json") && line.arguments.Has("kept"));
  EXPECT_THAT(line.arguments.operands(), ElementsAre("work"));
}

TEST_F(CommandLineTest, GuestArgumentsArePassedUntouched) {
  const CommandLine line = Parse({"exec", "s", "-it", "--", "[ -f a,b ]", "", "--", "--json"});
  ASSERT_OK(line.status);
  EXPECT_THAT(line.arguments.operands(), ElementsAre("s", "[ -f a,b ]", "", "--", "--json"));
  EXPECT_TRUE(line.arguments.Has("interactive") && line.arguments.Has("tty"));
  EXPECT_FALSE(line.arguments.Has("json"));
}

TEST_F(CommandLineTest, OptionsEndAtTheGuestsProgramEvenWithoutDashes) {
  const CommandLine line = Parse({"exec", "s", "grep", "-i", "--help"});
  EXPECT_THAT(line.arguments.operands(), ElementsAre("s", "grep", "-i", "--help"));
  EXPECT_FALSE(line.arguments.Has("interactive") || line.arguments.Has("help"));
}

TEST_F(CommandLineTest, AnOptionsValueMayLookLikeAnything) {
  const CommandLine line = Parse({"exec", "--cwd", "--", "-eA=-b", "s", "--env", "C=[d]", "true"});
  ASSERT_OK(line.status);
  EXPECT_EQ(line.arguments.Value("cwd"), "--");
  EXPECT_THAT(line.arguments.Values("env"), ElementsAre("A=-b", "C=[d]"));
}

TEST_F(CommandLineTest, DashesTellASessionFromASubcommand) {
  EXPECT_EQ(Parse({"snapshot", "ls"}).command->name, "snapshot ls");
  EXPECT_EQ(Parse({"snapshot", "--", "ls"}).command->name, "snapshot");
}

TEST_F(CommandLineTest, WrongUsageIsNamed) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{}, "no command is given"},
      {{"frok"}, "no command 'frok'"},
      {{"file"}, "read, write"},
      {{"rewind", "s"}, "REF is missing"},
      {{"forward", "s"}, "[LOCAL:]PORT is missing"},
      {{"exec", "s", "--"}, "ARGV is missing"},
      {{"pause", "a", "b"}, "'b' is one argument too many"},
      {{"create", "--ima", "x"}, "no option '--ima'"},
      {{"exec", "-ixt", "s", "true"}, "no option '-x'"},
      {{"create", "--image"}, "--image needs its IMAGE"},
      {{"fork", "s", "-n"}, "-n needs its COUNT"},
      {{"ls", "--json=yes"}, "--json takes no value"},
      {{"fork", "s", "-n", "2", "--count=3"}, "--count is given twice"},
      {{"snapshot", "--name", "x", "ls"}, "no option '--name'"}};
  for (const auto& wrong : cases) {
    const Status status = Parse(wrong.first).status;
    EXPECT_TRUE(FailsWith(status, wrong.second));
    EXPECT_TRUE(IsUsageError(status)) << status;
  }
}

TEST_F(CommandLineTest, NoCommandHasTwoOptionsOfOneSpelling) {
  for (const Command& command : commands_) {
    std::vector<Option> options = GlobalOptions();
    options.insert(options.end(), command.options.begin(), command.options.end());
    std::set<std::string> spellings;
    for (const Option& option : options) {
      EXPECT_TRUE(spellings.insert(option.name).second) << command.name << " " << option.name;
      if (option.letter == 0) continue;
      EXPECT_TRUE(spellings.insert({option.letter}).second) << command.name << " " << option.letter;
    }
  }
}

TEST_F(CommandLineTest, HelpNamesEveryOptionAndWrapsItsProse) {
  for (const Command& command : commands_) {
    const std::string help = Help(commands_, &command);
    for (const Option& option : command.options) EXPECT_THAT(help, HasSubstr("--" + option.name));
    const std::string prose = help.substr(0, help.find("Examples:"));
    for (const absl::string_view line : absl::StrSplit(prose, '\n')) {
      EXPECT_LE(line.size(), 80U) << line;
    }
  }
}

TEST_F(CommandLineTest, ValuesAreCheckedUnderTheirOptionsName) {
  const Arguments given =
      Parse({"create", "--memory=lots", "--idle= Never", "--cpus=-1", "--label=a=b=c"}).arguments;
  EXPECT_TRUE(FailsWith(given.Size("memory"), "--memory: 'lots' is not a size"));
  EXPECT_TRUE(FailsWith(given.Number("cpus", 1, 8), "--cpus: '-1' is not a whole number from 1"));
  EXPECT_EQ(given.Time("idle").value(), Duration(0));
  EXPECT_EQ(given.Size("disk").value(), std::nullopt);
  EXPECT_EQ(given.Labels().value().at("a"), "b=c");
  EXPECT_TRUE(
      FailsWith(Parse({"create", "--label=a=1", "--label=a=2"}).arguments.Labels(), "twice"));
}

TEST(Operands, AColonBeforeAnySlashNamesASession) {
  const auto parse = [](const std::string& text) {
    const CopyOperand operand = ParseCopyOperand(text).value();
    return operand.session + "|" + operand.path;
  };
  EXPECT_EQ(parse("work:/a:b"), "work|/a:b");
  EXPECT_EQ(parse("work:"), "work|.");
  EXPECT_EQ(parse("./a:b"), "|./a:b");
  EXPECT_EQ(parse(":a"), "|:a");
  EXPECT_EQ(parse("plain"), "|plain");
  EXPECT_TRUE(FailsWith(ParseCopyOperand("work@3:/a"), "fork"));
}

TEST(Operands, TheLocalPortIsTheGuestsUnlessGiven) {
  EXPECT_EQ(ParsePorts("8080").value().local, 8080);
  EXPECT_EQ(ParsePorts("0:80").value().local, 0);
  EXPECT_EQ(ParsePorts("0:80").value().guest, 80);
  for (const char* wrong : {"0", "65536", "1:", ":1", "1:2:3", "http", ""}) {
    EXPECT_TRUE(IsUsageError(ParsePorts(wrong).status())) << wrong;
  }
}

TEST(Operands, SignalsGoByNameOrNumber) {
  for (const char* text : {"KILL", "sigkill", " 9 "}) EXPECT_EQ(ParseSignal(text).value(), SIGKILL);
  for (const char* wrong : {"0", "65", "SIG", ""}) EXPECT_FALSE(ParseSignal(wrong).ok()) << wrong;
}

TEST(Operands, ModesAreOctal) {
  EXPECT_EQ(ParseMode("0755").value(), 0755U);
  for (const char* wrong : {"8", "10000", "u+x", ""}) EXPECT_FALSE(ParseMode(wrong).ok()) << wrong;
}

TEST(DetachKeys, CountOnlyAtTheStartOfALine) {
  DetachKeys keys;
  EXPECT_EQ(keys.Filter("ls ~.\r~/x\r~~.\r~"), "ls ~.\r~/x\r~.\r");
  EXPECT_FALSE(keys.seen());
  EXPECT_EQ(keys.Filter(".rest"), "");
  EXPECT_TRUE(keys.seen());
}

TEST(DetachKeys, CountAfterTheTerminalHasAnsweredAPrompt) {
  DetachKeys keys;
  EXPECT_EQ(keys.Filter("\r\x1b[3~\x1b[12;5R~."), "\r\x1b[3~\x1b[12;5R");
  EXPECT_TRUE(keys.seen());
}

}  // namespace
}  // namespace snapvm::cli
