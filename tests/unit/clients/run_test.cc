// Profiles, and the handling of a terminal that `run` shares with a guest.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "base/fd.h"
#include "base/text.h"
#include "clients/cli/run/display.h"
#include "clients/cli/run/keyboard.h"
#include "clients/cli/run/profile.h"
#include "clients/cli/run/screen.h"
#include "clients/cli/run/unfinished_session.h"
#include "policy/policy.h"

namespace snapvm::cli {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

StatusOr<Profile> ProfileOf(std::string_view text, const std::string& endpoint = "") {
  return ParseProfile("p", text, "p.toml", endpoint);
}

TEST(Profile, EachBuiltInOneReachesOnlyItsEndpointAndPinsItsDownloads) {
  for (const char* name : {"claude", "codex"}) {
    const StatusOr<Profile> profile = ProfileOf(BuiltInProfile(name), "HTTPS://Model.test:8443/x/");
    ASSERT_TRUE(profile.ok()) << profile.status();
    EXPECT_EQ(profile->endpoint.host, "model.test:8443");
    EXPECT_FALSE(profile->own_endpoint);
    EXPECT_EQ(profile->policy.turns_size(), 1);
    for (const v1::NetworkRule& rule : profile->policy.network()) {
      EXPECT_EQ(rule.host(), "model.test");
      EXPECT_TRUE(rule.path().starts_with("/x/"));
    }
    EXPECT_THAT(profile->environment, Contains(HasSubstr("_URL=https://model.test:8443/x")));
    EXPECT_EQ(profile->image.policy.network_size(), 0);
  }
}

TEST(Profile, AnExtensionAddsRulesVariablesAndSteps) {
  const StatusOr<Profile> profile = ProfileOf(R"(extends = "codex"
endpoint = "gateway.test/v1"
memory = "8G"
environment.A = "b"
policy.network.allow = ["pypi.org"]
image.install = "apt-get install jq")");
  ASSERT_TRUE(profile.ok()) << profile.status();
  EXPECT_THAT(profile->command, ElementsAre("codex"));
  EXPECT_EQ(profile->machine.memory_bytes(), 8 * kGiB);
  EXPECT_THAT(profile->environment, ElementsAre("OPENAI_BASE_URL=https://gateway.test/v1", "A=b"));
  EXPECT_THAT(policy::Summary(profile->policy), HasSubstr("gateway.test/v1/responses, allow pypi"));
  EXPECT_LT(profile->image.install.find("codex.tgz"), profile->image.install.find("apt-get"));
}

TEST(Profile, AFileFromWindowsGivesTheSameScript) {
  const std::string text(BuiltInProfile("claude"));
  const StatusOr<Profile> saved =
      ProfileOf("\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", "\r\n"}}), "a.test");
  ASSERT_TRUE(saved.ok()) << saved.status();
  EXPECT_EQ(saved->image.install, ProfileOf(text, "a.test")->image.install);
}

TEST(Profile, AMistakeIsNamed) {
  const std::string download =
      "image.install = ''\n[[image.downloads]]\nsha256 = '" + std::string(64, 'a') + "'\n";
  const std::pair<std::string, const char*> cases[] = {
      {"comand = 1", "line 2: 'comand' is not a key"},
      {"memory = 4", "line 2: memory must be text"},
      {"cpus = 0", "cpus must be"},
      {"extends = 'nobody'", "built-in"},
      {"secrets = [{name = 'K'}]", "no endpoint"},
      {"environment.URL = '{endpoint}'", "no endpoint"},
      {"environment.'A=B' = ''", "not a variable's name"},
      {"endpoint = 'http://a.test'", "only over HTTPS"},
      {"endpoint = 'me:password@a.test'", "HOST[:PORT]"},
      {"endpoint = 'a.test/*'", "HOST[:PORT]"},
      {"policy.network.alow = []", "'alow'"},
      {download + "file = '../x'\nurl = 'https://a.test'", "needs a file"},
      {download + "file = 'x'\nurl = 'file:///etc/passwd'", "either url"},
      {download + "file = 'x'\nnpm = '--registry@1'", "either url"},
      {download + "file = 'x'\nnpm = 'someone/repository@1'", "either url"},
      {"x = ", "line 2"}};
  for (const auto& [text, named] : cases) {
    const Status status = ProfileOf("command = ['a']\n" + text).status();
    EXPECT_THAT(std::string(status.message()), HasSubstr(named)) << text;
    EXPECT_TRUE(ToStd(status.message()).starts_with("p.toml: "));
  }
  EXPECT_THAT(std::string(ProfileOf("").status().message()), HasSubstr("no command"));
}

TEST(SessionNameFor, AnyDirectoryGivesAName) {
  EXPECT_EQ(SessionNameFor(".my  project!"), "my-project");
  EXPECT_EQ(SessionNameFor("проект"), "run");
  EXPECT_EQ(SessionNameFor("cafe2024"), "run-cafe2024");
  EXPECT_EQ(SessionNameFor(std::string(300, 'x')).size(), 40);
}

TEST(Screen, OutputIsCutOnlyBetweenCharactersAndSequences) {
  const std::vector<std::string> tokens = {"a",
                                           "é",
                                           "😀",
                                           "\x1b[1;38:5:9m",
                                           "\x1b]0;t\a",
                                           "\x1b]8;;u\x1b\\",
                                           "\x1bPq\a~\x1b\\",
                                           "\x1b(B",
                                           "\x1b[?1049h",
                                           "\x1b[12\x18",
                                           "\xff",
                                           "\n"};
  Screen screen;
  std::vector<std::string> pieces;
  for (const std::string& token : tokens) {
    for (const char byte : token) {
      if (std::string piece = screen.Take({&byte, 1}); !piece.empty()) pieces.push_back(piece);
    }
  }
  EXPECT_EQ(pieces, tokens);
  const std::string broken = "\xc3x\x1b[1\x1b[m\x1b]0;t\x1b\x1b[Hy";
  EXPECT_EQ(screen.Take(broken), broken);
}

TEST(Screen, AnEndlessSequenceIsDropped) {
  Screen screen;
  EXPECT_EQ(screen.Take("\x1b]" + std::string(SequenceSplitter::kMaxSequenceBytes, 'x')), "");
  EXPECT_EQ(screen.Take("\aafter"), "after");
}

TEST(Screen, ModesAreSetAndResetOnTheScreenThatHadThem) {
  Screen screen;
  screen.Take("\x1b[>1u\x1b[?1049;1006h\x1b[>7u\x1b[>3u\x1b[<u\x1b[?25l\x1b[?1000h\x1b[?1000l");
  EXPECT_EQ(screen.SetModes(), "\x1b[>1u\x1b[?1049h\x1b[>7u\x1b[?1006h\x1b[?25l");
  EXPECT_EQ(screen.ResetModes(), "\x1b[?2026l\x1b[?1006l\x1b[?25h\x1b[<1u\x1b[?1049l\x1b[<1u");
}

TEST(Screen, TheDrawingIsRecentAndAsksNothingOfTheTerminal) {
  Screen screen;
  screen.Take("old\x1b[2J\x1b[Hnew\a\x1b[6n\x1b[c\x1b]52;c;eA==\a\x1b[3J\x1b[1m\x05!");
  EXPECT_EQ(screen.drawing(), "\x1b[2J\x1b[Hnew\x1b[1m!");
  for (int i = 0; i < 30'000; ++i) screen.Take(Cat("line ", i, "\n"));
  EXPECT_LE(screen.drawing().size(), 128 * kKiB);
  EXPECT_TRUE(screen.drawing().starts_with("\nline ") && screen.drawing().ends_with("29999\n"));
}

TEST(Keyboard, TheMenuKeyIsFoundInEachProtocolButNotInAPaste) {
  for (const char* key : {"\x1c", "\x1b[92;5u", "\x1b[92:124;133:1u", "\x1b[27;5;92~"}) {
    const Keys keys = Keyboard().Take(Cat("a", key, "d"));
    EXPECT_TRUE(keys.menu && keys.for_program == "a" && keys.after_menu_key == "d") << key;
  }
  Keyboard keyboard;
  for (const char* typed :
       {"\x1b", "\x1b[92;5:3u", "\x1b[92u", "\x1b[20", "0~\x1c\r~.", "\x1b[201~"}) {
    const Keys keys = keyboard.Take(typed);
    EXPECT_TRUE(!keys.menu && !keys.detach && keys.for_program == typed) << typed;
  }
  EXPECT_TRUE(keyboard.Take("\r~.").detach);
}

class DisplayTest : public ::testing::Test {
 protected:
  std::string Shown() {
    std::string bytes(64 * kKiB, '\0');
    bytes.resize(ReadSome(pipe_.read.get(), bytes).value());
    return bytes;
  }

  Pipe pipe_ = MakePipe().value();
  Display display_{pipe_.write.get(), "s"};
};

TEST_F(DisplayTest, ANoticeIsALineOnlyBetweenThoseOfAPlainProgram) {
  ASSERT_TRUE(display_.Write("\x1b[1mone\r\n").ok());
  display_.Notify({"first"});
  EXPECT_EQ(Shown(), "\x1b[1mone\r\nsnapctl: first\r\n");
  ASSERT_TRUE(display_.Write("\x1b[A\n\x1b[3").ok());
  display_.Notify({"second"});
  EXPECT_EQ(Shown(), "\x1b[A\n\x1b[22;2t\x1b]2;[Ctrl-\\] second\a\x1b]9;snapvm: second\a\a");
  ASSERT_TRUE(display_.Write("1m\x1b]0;mine\a").ok());
  EXPECT_EQ(Shown(), "\x1b[31m\x1b]0;mine\a\x1b]2;[Ctrl-\\] second\a");
  EXPECT_THAT(display_.Leave(), ElementsAre("second"));
  EXPECT_THAT(Shown(), HasSubstr("\x1b[23;2t"));
}

TEST_F(DisplayTest, TheMenuShowsAGuestsTextAsTextAndDecidesOnWhatItShowed) {
  Waiting waiting;
  v1::Approval& approval = waiting.approvals.emplace_back();
  approval.set_id("first");
  approval.set_subject("\a\x1b]0;evil");
  approval.add_details(std::string(9000, 'x'));
  ASSERT_TRUE(display_.Write("\x1b[H").ok());
  display_.Notify({}, DescribeWaiting(waiting, "s"), waiting);
  display_.OpenMenu();
  const std::string shown = Shown();
  EXPECT_THAT(shown, Not(HasSubstr("\x1b]0;evil")));
  EXPECT_THAT(shown, HasSubstr("\\x1b]0;evil\r\n"));
  EXPECT_THAT(shown, HasSubstr("There is more"));
  approval.set_id("second");
  display_.Notify({}, {}, waiting);
  EXPECT_EQ(display_.CloseMenu().approvals.at(0).id(), "first");
}

}  // namespace
}  // namespace snapvm::cli
