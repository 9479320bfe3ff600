// What policies say, and how they compare. Nothing here sends a packet.
#include "policy/rulebook.h"

#include <random>

#include "base/text.h"
#include "policy/compare.h"
#include "policy/policy.h"
#include "tests/support/testing.h"
#include "tests/unit/policy/policies.h"

namespace snapvm::policy {
namespace {

using v1::Connection;

std::string Says(const Rulebook& book, std::string_view host, uint32_t port = 443,
                 const RunningTools& running = {}) {
  return ActionWord(book.JudgeConnection(host, port, running).action);
}

Connection::Refusal Dialling(const Rulebook& book, std::string_view address, uint32_t port = 443) {
  return book.JudgeAddress("a.test", port, address, {}).refusal;
}

constexpr Connection::Refusal kDialled = Connection::REFUSAL_UNSPECIFIED;

TEST(Network, TheEmptyPolicyRefusesEverything) {
  const Rulebook book({});
  EXPECT_EQ(book.JudgeConnection("a.test", 443, {}).detail, "no rule allows a.test:443");
  EXPECT_EQ(book.JudgeLookup("a.test", {}).refusal, Connection::NO_RULE);
  EXPECT_EQ(Says(book, "203.0.113.1"), "deny");
}

TEST(Network, ARuleWithoutAPortAllowsTheWebAndDeniesAll) {
  const Rulebook book(
      PolicyOf(R"(network = { allow = ["a.test", "b.test:*"], deny = ["b.test"] })"));
  EXPECT_EQ(Says(book, "a.test", 80), "allow");
  EXPECT_EQ(Says(book, "a.test", 443), "allow");
  for (const int port : {0, 22, 79, 81, 444, 65535}) EXPECT_EQ(Says(book, "a.test", port), "deny");
  for (const int port : {1, 22, 65535}) EXPECT_EQ(Says(book, "b.test", port), "deny");
}

TEST(Network, ASuffixCoversAllBelowItButNotItselfOrALookAlike) {
  const Rulebook book(PolicyOf(R"(network.allow = ["*.a.test"])"));
  for (const char* name : {"x.a.test", "x.y.a.test", "X.A.Test."}) {
    EXPECT_EQ(Says(book, name), "allow") << name;
  }
  for (const char* name : {"a.test", "xa.test", "x.a.test.evil", ".a.test", "*.a.test", " x.a.test",
                           "evil/x.a.test", "x\n.a.test", ""}) {
    EXPECT_EQ(Says(book, name), "deny") << name;
  }
}

TEST(Network, EveryNameIsNotEveryAddress) {
  const Rulebook book(PolicyOf(R"(network.allow = ["*"])"));
  EXPECT_EQ(Says(book, "a.test"), "allow");
  for (const char* host : {"203.0.113.1", "127.1", "0x7f000001", "2130706433", "::1"}) {
    EXPECT_EQ(Says(book, host), "deny") << host;
  }
}

TEST(Network, DenyWinsThenTheMostSpecificThenAsk) {
  const Rulebook book(PolicyOf(R"([network]
      allow = ["*.a.test", "free.pay.a.test", "x.bad.a.test", "tie.test", "p.test:22", "q.test:*"]
      ask = ["*", "*.pay.a.test", "tie.test", "p.test:*", "q.test:22"]
      deny = ["*.bad.a.test"])"));
  EXPECT_EQ(Says(book, "other.test"), "ask");
  EXPECT_EQ(Says(book, "x.a.test"), "allow");
  EXPECT_EQ(Says(book, "x.pay.a.test"), "ask");
  EXPECT_EQ(Says(book, "free.pay.a.test"), "allow");
  EXPECT_EQ(book.JudgeConnection("x.bad.a.test", 443, {}).rule, "deny *.bad.a.test");
  EXPECT_EQ(Says(book, "tie.test"), "ask");
  EXPECT_EQ(Says(book, "p.test", 22), "allow");
  EXPECT_EQ(Says(book, "q.test", 22), "ask");
  EXPECT_EQ(Says(book, "q.test", 23), "allow");
}

TEST(Network, ANameIsLookedUpOnlyIfSomePortIsOpen) {
  const Rulebook book(PolicyOf(R"([network]
      allow = ["ssh.test:22", "half.test", "shut.test"]
      ask = ["held.test"]
      deny = ["half.test:443", "shut.test:1-1000"])"));
  for (const char* name : {"ssh.test", "half.test", "held.test"}) {
    EXPECT_EQ(book.JudgeLookup(name, {}).action, v1::ACTION_ALLOW) << name;
  }
  EXPECT_EQ(book.JudgeLookup("shut.test", {}).refusal, Connection::DENIED);
}

TEST(Guard, AnAllowedNameDoesNotOpenGuardedAddressesNorDoesTheWidestRange) {
  const Rulebook book(PolicyOf(R"(network.allow = ["a.test", "0.0.0.0/0", "::/0"])"));
  for (const char* address : {"0.0.0.0",
                              "127.0.0.1",
                              "127.255.255.255",
                              "10.0.0.0",
                              "172.16.0.1",
                              "172.31.255.255",
                              "192.168.1.1",
                              "169.254.0.1",
                              "169.254.169.254",
                              "100.64.0.1",
                              "100.100.100.200",
                              "168.63.129.16",
                              "198.19.255.255",
                              "224.0.0.1",
                              "255.255.255.255",
                              "::",
                              "::1",
                              "fe80::1",
                              "fd00:ec2::254",
                              "ff02::1",
                              "::ffff:127.0.0.1",
                              "::ffff:a9fe:a9fe",
                              "::127.0.0.1",
                              "64:ff9b::10.0.0.1",
                              "64:ff9b:1::1",
                              "2002:7f00:1::",
                              "2001::1",
                              "::ffff:0:10.0.0.1"}) {
    EXPECT_EQ(Dialling(book, address), Connection::GUARDED_ADDRESS) << address;
    EXPECT_EQ(Says(book, address), "deny") << address;
  }
  for (const char* address : {"9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0",
                              "100.128.0.0", "198.20.0.0", "2001:db8::1", "64:ff9b::203.0.113.1"}) {
    EXPECT_EQ(Dialling(book, address), kDialled) << address;
    EXPECT_EQ(Says(book, address), "allow") << address;
  }
  EXPECT_EQ(book.JudgeConnection("10.0.0.1", 443, {}).refusal, Connection::GUARDED_ADDRESS);
  EXPECT_NE(Dialling(book, "not an address"), kDialled);
}

TEST(Guard, ARuleWithinTheBlockOpensItOnItsPortsAloneAndMetadataOnlyByAddress) {
  const Rulebook book(PolicyOf(
      R"(network.allow = ["a.test:*", "10.1.0.0/16", "169.254.0.0/16", "169.254.170.2"])"));
  EXPECT_EQ(Dialling(book, "10.1.2.3"), kDialled);
  EXPECT_EQ(Dialling(book, "::ffff:10.1.2.3"), kDialled);
  EXPECT_EQ(Dialling(book, "10.1.2.3", 22), Connection::GUARDED_ADDRESS);
  EXPECT_EQ(Dialling(book, "10.2.0.0"), Connection::GUARDED_ADDRESS);
  EXPECT_EQ(Dialling(book, "169.254.1.1"), kDialled);
  EXPECT_EQ(Dialling(book, "169.254.169.254"), Connection::GUARDED_ADDRESS);
  EXPECT_EQ(Dialling(book, "169.254.170.2"), kDialled);
}

TEST(Guard, ADeniedRangeHoldsForAllowedNamesInEverySpelling) {
  const Rulebook book(PolicyOf(R"(network = { allow = ["a.test"], deny = ["203.0.113.0/24"] })"));
  for (const char* address : {"203.0.113.7", "::ffff:203.0.113.7", "64:ff9b::cb00:7107"}) {
    EXPECT_EQ(Dialling(book, address), Connection::DENIED) << address;
  }
}

TEST(Guard, AnApprovalOpensAGuardedAddressOnlyIfThatWasWhatWasAsked) {
  const Rulebook book(PolicyOf(R"(network.ask = ["a.test", "10.0.0.1"])"));
  EXPECT_EQ(Dialling(book, "10.0.0.1"), Connection::GUARDED_ADDRESS);
  EXPECT_EQ(book.JudgeAddress("10.0.0.1", 443, "10.0.0.1", {}).action, v1::ACTION_ALLOW);
}

TEST(Guard, APublicAddressOfTheHostItselfNeedsARuleForItAlone) {
  const std::set<Range> own = {*Range::Parse("203.0.113.5")};
  const Rulebook book(PolicyOf(R"(network.allow = ["*:*", "0.0.0.0/0:*", "203.0.113.5:443"])"));
  for (const char* address : {"203.0.113.5", "::ffff:203.0.113.5"}) {
    EXPECT_EQ(book.JudgeAddress("a.test", 22, address, {}, own).refusal,
              Connection::GUARDED_ADDRESS);
  }
  EXPECT_EQ(book.JudgeAddress("a.test", 443, "203.0.113.5", {}, own).action, v1::ACTION_ALLOW);
  EXPECT_EQ(book.JudgeAddress("a.test", 22, "203.0.113.6", {}, own).action, v1::ACTION_ALLOW);
}

constexpr char kTools[] = R"(
    network = { allow = ["plain.test", "all.test"], deny = ["bad.test"] }
    tools.one.network.allow = ["one.test", "both.test", "all.test", "bad.test", "port.test:1"]
    tools.two.network = { allow = ["all.test", "port.test:2"], ask = ["both.test"] }
    tools.held.action = "ask"
    tools.off = { action = "deny", network.allow = ["all.test"] })";

TEST(Tools, ACommandGetsItsToolsGrantsAndNoMore) {
  const Rulebook book(PolicyOf(kTools));
  EXPECT_EQ(Says(book, "one.test", 443, {"one"}), "allow");
  EXPECT_EQ(Says(book, "plain.test", 443, {"one"}), "deny");
  EXPECT_EQ(Says(book, "bad.test", 443, {"one"}), "deny");
  EXPECT_EQ(Says(book, "one.test"), "deny");
  for (const char* tool : {"held", "off", "gone"}) {
    EXPECT_EQ(Says(book, "all.test", 443, {tool}), "deny") << tool;
  }
  EXPECT_EQ(book.JudgeCommand({"true"}, "one").action, v1::ACTION_ALLOW);
  EXPECT_EQ(book.JudgeCommand({"true"}, "held").action, v1::ACTION_ASK);
  EXPECT_EQ(book.JudgeCommand({"true"}, "off").action, v1::ACTION_DENY);
  EXPECT_EQ(book.JudgeCommand({"true"}, "gone").action, v1::ACTION_DENY);
}

TEST(Tools, CommandsThatOverlapGetWhatAllOfThemAreGranted) {
  const Rulebook book(PolicyOf(kTools));
  EXPECT_EQ(Says(book, "all.test", 443, {"", "one", "two"}), "allow");
  EXPECT_EQ(Says(book, "both.test", 443, {"one", "two"}), "ask");
  EXPECT_EQ(Says(book, "one.test", 443, {"one", "two"}), "deny");
  EXPECT_EQ(Says(book, "one.test", 443, {"", "one"}), "deny");
  EXPECT_EQ(book.JudgeLookup("port.test", {"one", "two"}).action, v1::ACTION_DENY);
}

TEST(Commands, PatternsMatchTheWholeLineWhateverItsSpacingOrTheProgramsDirectory) {
  const Rulebook book(PolicyOf(R"([commands]
      allow = ["git status", "git push --dry-run*"]
      ask = ["git *"]
      deny = ["rm *-rf*", "*--force*"])"));
  const auto says = [&](const std::vector<std::string>& argv) {
    return ActionWord(book.JudgeCommand(argv, "").action);
  };
  EXPECT_EQ(says({"make"}), "allow");
  EXPECT_EQ(says({"git", "status"}), "allow");
  EXPECT_EQ(says({"git", "status", "-s"}), "ask");
  EXPECT_EQ(says({"/tmp/git", "status"}), "ask");
  EXPECT_EQ(says({"  git\tpush "}), "ask");
  EXPECT_EQ(says({"git", "push", "--dry-run", "--force"}), "deny");
  EXPECT_EQ(says({"/bin/rm", "-rf", "/"}), "deny");
  EXPECT_EQ(says({"echo", "/bin/rm", "-rf"}), "allow");
  EXPECT_EQ(says({"/bin/bash", "-l", "-c", " /bin/rm  -rf /"}), "deny");
  EXPECT_EQ(says({"/bin/bash", "-l", "-c", "echo rm -rf /"}), "allow");
}

TEST(Commands, APatternsPiecesDoNotOverlap) {
  EXPECT_FALSE(MatchesPattern("ab*ba", "aba"));
  EXPECT_FALSE(MatchesPattern("a*bc*c", "abc"));
  EXPECT_TRUE(MatchesPattern("a**bc*c", "abcc"));
  EXPECT_TRUE(MatchesPattern("*", ""));
  EXPECT_FALSE(MatchesPattern("*a*a*a*a*a*a*a*a*b*", std::string(2 << 20, 'a')));
}

TEST(Writes, ARuleCoversWhatLiesBelowItAndATreeWhatLiesInIt) {
  const Rulebook book(
      PolicyOf(R"(writes = { ask = ["/"], allow = ["/src"], deny = ["/src/.git/"] })"));
  const auto says = [&](std::string_view path, bool tree = false) {
    return ActionWord(book.JudgeWrite(path, tree).action);
  };
  EXPECT_EQ(says("/src/a"), "allow");
  EXPECT_EQ(says("/src/.github"), "allow");
  EXPECT_EQ(says("/srcs"), "ask");
  EXPECT_EQ(says("/src/../etc/passwd"), "ask");
  EXPECT_EQ(says("/../src//x/.././.git/config"), "deny");
  EXPECT_EQ(says("/src"), "allow");
  EXPECT_EQ(says("/src", /*tree=*/true), "deny");
  EXPECT_EQ(says("a"), "deny");
  EXPECT_EQ(Rulebook({}).JudgeWrite("a", true).action, v1::ACTION_ALLOW);
}

Status Narrowing(std::string_view from, std::string_view to) {
  return CheckNoWider(PolicyOf(to), PolicyOf(from));
}

TEST(Narrowing, EachWayToWidenIsNamed) {
  const struct {
    const char *from, *to, *message;
  } cases[] = {
      {"version = 1", "network.allow = ['a.test']", "it would allow a.test:80"},
      {"version = 1", "network.ask = ['a.test:22']", "ask about a.test:22"},
      {"network.ask = ['*']", "network = {ask = ['*'], allow = ['a.test']}", "without asking"},
      {"network.allow = ['x.a.test']", "network.allow = ['*.a.test']", "*.a.test:80"},
      {"network = {allow = ['*'], deny = ['a.test']}", "network.allow = ['*']", "a.test:80"},
      {"network = {allow = ['*'], deny = ['203.0.113.0/24']}", "network.allow = ['*']", "drop"},
      {"network.allow = ['0.0.0.0/0']", "network.allow = ['10.0.0.0/8']", "10.0.0.0/8"},
      {"network.allow = ['169.254.0.0/16']", "network.allow = ['169.254.169.254']", "169.254"},
      {"network.allow = ['a.test']", "tools.t = {}", "the tool t"},
      {"tools.t.action = 'ask'", "tools.t = {}", "the tool t without asking"},
      {"network.deny = ['a.test']\ntools.t.network.allow = ['*']", "tools.t.network.allow = ['*']",
       "a.test:80 for the tool t"},
      {"commands.deny = ['rm *']", "commands.deny = ['rm -rf *']", "drop the command rule"},
      {"commands.ask = ['*']", "commands = {ask = ['*'], allow = ['sh *']}", "'sh *'"},
      {"writes.ask = ['/']", "writes = {ask = ['/'], allow = ['/etc']}", "writes to /etc"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_TRUE(FailsWith(Narrowing(from, to), message)) << to;
    EXPECT_OK(Narrowing(to, to));
  }
  EXPECT_OK(Narrowing("network.allow = ['*.a.test:1-9', '*.a.test:10']",
                      "network = {allow = ['x.a.test:5-10'], ask = ['*.b.a.test:1']}"));
  EXPECT_OK(Narrowing("commands.ask = ['git push*']", "commands.deny = ['git *']"));
}

// The comparison reasons about rules; this tries every case that the rules can tell apart.
TEST(Narrowing, AgreesWithTryingEveryConnection) {
  const std::vector<std::string> hosts = {"*",        "*.test",        "*.a.test",   "a.test",
                                          "x.a.test", "0.0.0.0/0",     "10.0.0.0/8", "10.0.0.0/24",
                                          "10.0.0.1", "203.0.113.0/24"};
  const std::vector<std::string> names = {"z", "z.test", "a.test", "x.a.test", "z.a.test"};
  const std::vector<std::string> addresses = {"10.0.0.1",    "10.0.0.2",     "10.9.0.0",
                                              "203.0.113.1", "198.51.100.1", "2001:db8::1"};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto add_rule = [&](v1::Policy policy) {
    v1::NetworkRule& rule = *policy.add_network();
    rule.set_action(static_cast<v1::Action>(1 + random() % 3));
    rule.set_host(hosts[random() % hosts.size()]);
    v1::PortRange& ports = *rule.add_ports();
    ports.set_first(1 + random() % 2);
    ports.set_last(ports.first() + random() % 2);
    return *Normalised(std::move(policy));
  };
  int narrower = 0;
  constexpr int kRounds = 600;
  for (int round = 0; round < kRounds; ++round) {
    const v1::Policy shared = add_rule(add_rule({}));
    const Rulebook inner(add_rule(shared));
    const Rulebook outer(add_rule(shared));
    bool wider = false;
    const auto compare = [&](const auto& judge) {
      wider |= Strictness(judge(inner)) < Strictness(judge(outer));
    };
    for (uint32_t port = 1; port <= 3; ++port) {
      for (const std::string& address : addresses) {
        compare(
            [&](const Rulebook& book) { return book.JudgeConnection(address, port, {}).action; });
        for (const std::string& name : names) {
          compare([&](const Rulebook& book) {
            const bool dialled =
                book.JudgeAddress(name, port, address, {}).action == v1::ACTION_ALLOW;
            return dialled ? book.JudgeConnection(name, port, {}).action : v1::ACTION_DENY;
          });
        }
      }
    }
    const Status verdict = CheckNoWider(inner.policy(), outer.policy());
    narrower += verdict.ok() ? 1 : 0;
    // It may keep a denied range that no name could reach, and is otherwise exact.
    if (wider || !FailsWith(verdict, "drop the rule")) {
      ASSERT_EQ(verdict.ok(), !wider) << FormatPolicyFile(inner.policy()) << "against\n"
                                      << FormatPolicyFile(outer.policy());
    }
  }
  EXPECT_GT(narrower, kRounds / 10);
  EXPECT_LT(narrower, kRounds * 9 / 10);
}

TEST(Ceiling, ItsRestrictionsAreAddedAndItsGrantsAreNot) {
  const v1::Policy ceiling = PolicyOf(R"(
      network = { allow = ["*.a.test"], ask = ["b.test"], deny = ["bad.a.test"] }
      commands = { ask = ["git *"], allow = ["git status"] }
      writes.deny = ["/etc"]
      tools.deploy = { action = "ask", network.allow = ["prod.test"] })");
  ASSERT_OK_AND_ASSIGN(const v1::Policy plain, UnderCeiling({}, ceiling));
  EXPECT_EQ(Summary(plain), "deny bad.a.test, 2 command rules, 1 write rule");
  ASSERT_OK_AND_ASSIGN(const v1::Policy again, UnderCeiling(plain, ceiling));
  EXPECT_EQ(FormatPolicyFile(again), FormatPolicyFile(plain));

  const auto fit = [&](std::string_view toml) { return UnderCeiling(PolicyOf(toml), ceiling); };
  EXPECT_OK(fit("network = {allow = ['*.a.test'], ask = ['b.test']}"));
  EXPECT_OK(fit("tools.own.network.allow = ['x.a.test']"));
  EXPECT_OK(fit("tools.deploy = {action = 'ask', network.allow = ['prod.test']}"));
  EXPECT_TRUE(FailsWith(fit("network.allow = ['bad.a.test']"), "allow bad.a.test"));
  EXPECT_TRUE(FailsWith(fit("network.allow = ['b.test']"), "without asking"));
  EXPECT_TRUE(FailsWith(fit("network.allow = ['prod.test']"), "prod.test"));
  EXPECT_TRUE(FailsWith(fit("tools.own.network.allow = ['prod.test']"), "for the tool own"));
  EXPECT_TRUE(FailsWith(fit("tools.deploy = {}"), "the tool deploy without asking"));
  EXPECT_TRUE(FailsWith(fit("commands.allow = ['git push']"), "git push"));
  EXPECT_TRUE(FailsWith(fit("commands.allow = ['git *']"), "'git *' without asking"));
  EXPECT_TRUE(FailsWith(fit("writes.ask = ['/etc/hosts']"), "ask about '/etc/hosts'"));
}

}  // namespace
}  // namespace snapvm::policy
