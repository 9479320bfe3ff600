#include <fstream>

#include "proto/errors.h"
#include "server/access/methods.h"
#include "server/daemon/options.h"
#include "tests/support/testing.h"

namespace snapvm::server {
namespace {

v1::Token TokenOf(const std::string& name, v1::Role role) {
  v1::Token token;
  token.set_name(name);
  token.set_role(role);
  return token;
}

TEST(Admit, NobodyMayCallAMethodThatIsNotListedOrWithARoleThatIsNotKnown) {
  EXPECT_OK(Admit(TokenOf("a", v1::ROLE_ADMIN), "CreateToken").status());
  EXPECT_TRUE(FailsWith(Admit(TokenOf("a", v1::ROLE_ADMIN), "Unlisted"), "may not call"));
  for (const int role : {0, 5, 34, -1}) {
    EXPECT_FALSE(Admit(TokenOf("a", static_cast<v1::Role>(role)), "GetDaemon").ok()) << role;
  }
}

TEST(Caller, AnImportedSessionIsNotAnAgentsWhateverItsOwnersName) {
  const Caller agent(TokenOf("ci", v1::ROLE_AGENT), Need::kUse);
  v1::Session session;
  session.set_owner("ci");
  EXPECT_TRUE(agent.Sees(session) && agent.MayUse(session));
  session.set_state(v1::Session::IMPORTED);
  EXPECT_FALSE(agent.Sees(session));
  EXPECT_EQ(ReasonOf(Caller().CheckNeed(session)), v1::SESSION_READ_ONLY);
}

TEST(Caller, AnAuditorUsesOnlyItsOwnThrowAwayCopies) {
  const Caller auditor(TokenOf("review", v1::ROLE_AUDITOR), Need::kUse);
  v1::Session session;
  session.set_owner("review");
  EXPECT_FALSE(auditor.MayUse(session));
  session.set_throw_away(true);
  EXPECT_TRUE(auditor.MayUse(session));
  session.set_owner("another");
  EXPECT_EQ(ReasonOf(auditor.CheckNeed(session)), v1::NOT_PERMITTED);
  EXPECT_OK(auditor.Needing(Need::kRead).CheckNeed(session));
}

class ConfigTest : public ::testing::Test {
 protected:
  StatusOr<Options> Parse(const std::string& text, std::vector<const char*> words = {}) const {
    std::ofstream(path_) << text;
    words.insert(words.begin(), "snapvmd");
    words.insert(words.end(), {"--config", path_.c_str(), nullptr});
    return ParseOptions(static_cast<int>(words.size()) - 1, const_cast<char**>(words.data()));
  }

  const TempDirectory directory_;
  const std::string path_ = directory_.path() + "/d.toml";
};

TEST_F(ConfigTest, IsReadAsItsFlagsWouldBe) {
  ASSERT_OK_AND_ASSIGN(const Options options, Parse("\xef\xbb\xbf# A comment\r\n"
                                                    "allow-emulation = true\r\n"
                                                    "  accel = ' Emulation '\r\n"
                                                    "store-memory = '1g'\r\n"
                                                    "max-running = 1_000\r\n"
                                                    "metrics = 9100\r\n"
                                                    "waive = ['user', 'cpu-limit']\r\n"
                                                    "home = 'state'\r\n"
                                                    "tls-key = '/etc/key'\r\n"
                                                    "qemu = 'qemu-kvm'"));
  EXPECT_EQ(options.accelerator, v1::ACCELERATOR_EMULATION);
  EXPECT_EQ(options.store_memory_bytes, kGiB);
  EXPECT_EQ(options.max_running, 1000);
  EXPECT_EQ(options.metrics.value_or(HostPort()).ToString(), "127.0.0.1:9100");
  EXPECT_EQ(options.vmm.jail.waived.size(), 2);
  EXPECT_EQ(options.home, directory_.path() + "/state");
  EXPECT_EQ(options.listen.tls_key, "/etc/key");
  EXPECT_EQ(options.vmm.program, "qemu-kvm");
  EXPECT_FALSE(Parse("allow-emulation = false").value().vmm.allow_emulation);
}

TEST_F(ConfigTest, AFlagReplacesTheFilesValueAndItsWholeList) {
  ASSERT_OK_AND_ASSIGN(const Options options, Parse("spares = 5\nwaive = ['user', 'cpu-limit']",
                                                    {"--spares=1", "--waive=memory-limit"}));
  EXPECT_EQ(options.vmm.spares, 1);
  EXPECT_EQ(options.vmm.jail.waived.size(), 1);
  EXPECT_TRUE(options.vmm.jail.waived.contains("memory-limit"));
}

TEST_F(ConfigTest, EachErrorHasItsLineAndItsCause) {
  std::string deep = "a";
  while (deep.size() < 500'000) deep += deep.size() % 1000 == 1 ? ".','" : ".a";
  const std::pair<std::string, std::string> cases[] = {
      {"sparse = 1", ":2: there is no setting 'sparse'"},
      {"Log_Level = 'info'", "'Log_Level'; write log-level"},
      {"check = true", "give --check on the command line"},
      {"spares = 2", ":2: Error while parsing key-value pair: cannot redefine"},
      {"accel = kvm", ":2: Error while parsing"},
      {"max-running = 0", ":2: max-running: '0' is not between"},
      {"max-running = 1.5", ":2: 'max-running' has a value of the wrong type"},
      {"allow-emulation = 'false'", ":2: allow-emulation takes true or false"},
      {"home = true", ":2: home takes a value"},
      {"home = ['a']", ":2: home takes one value"},
      {"home = \"a\\u0000b\"", ":2: a value must not hold a NUL"},
      {"waive = [\n'user',\n'wall']", ":4: waive: "},
      {"[tls]\ncert = 'a'", ":2: 'tls' is a table"},
      {"# caf\xe9 au lait", "save the file as UTF-8"},
      {std::string("h\0o\0", 4), "not UTF-8"},
      {deep + " = 1", ":2: this is nested too deeply"},
      {std::string(kMiB, '#'), "d.toml"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_TRUE(FailsWith(Parse("spares = 1\n" + line), cause)) << line.substr(0, 40);
  }
}

}  // namespace
}  // namespace snapvm::server
