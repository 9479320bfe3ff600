// Rules on requests, and the grants of secrets.

#include <random>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "policy/compare.h"
#include "policy/policy.h"
#include "policy/rulebook.h"
#include "tests/support/testing.h"
#include "tests/unit/policy/policies.h"

namespace snapvm::policy {
namespace {

std::string Spelt(std::string_view text) {
  const auto rules = ParseNetworkRules(v1::ACTION_ALLOW, text);
  if (!rules.ok()) return std::string(rules.status().message());
  return absl::StrJoin(*rules, " | ",
                       [](std::string* out, const auto& rule) { *out += Subject(rule); });
}

v1::Action Judged(const Rulebook& book, const std::string& method, std::string_view target,
                  const RunningTools& running = {}) {
  return book.JudgeRequest("a.test", 443, {method, ParseTarget(target).value()}, running).action;
}

Status Compared(std::string_view inner, std::string_view outer) {
  return CheckNoWider(PolicyOf(Cat("version = 1\n", inner)), PolicyOf(Cat("version = 1\n", outer)));
}

TEST(TargetTest, NormalisesPathsAndKeepsTheirEscapes) {
  for (const auto& [given, sent] :
       std::map<std::string, std::string>{{"/", "/"},
                                          {"//a///b", "/a/b"},
                                          {"/a/./b/../c/", "/a/c/"},
                                          {"/a/%2E%2e", "/"},
                                          {"/@a%2fb", "/@a%2fb"},
                                          {"/\xc3\xa9?a=/../\xc3\xa9", "/%C3%A9?a=/../%C3%A9"}}) {
    ASSERT_OK_AND_ASSIGN(const Target target, ParseTarget(given));
    EXPECT_EQ(target.path + target.query, sent);
  }
}

TEST(TargetTest, RefusesWhatServersWouldDisagreeOn) {
  for (const char* text :
       {"",          "*",          "a",     "/..",    "/a/../..", "/a/..%2fb", "/a/%2e%2e%5cb",
        "/a/..;x/b", "/a/..%20/b", "/a\\b", "/%252e", "/%",       "/%2",       "/%zz",
        "/%00",      "/%0a",       "/a#b",  "/a b",   "/%c0%ae",  "/a;%2Fb/c"}) {
    EXPECT_FALSE(ParseTarget(text).ok()) << text;
  }
}

TEST(RequestFormsTest, ReadsWhatPeopleWrite) {
  EXPECT_EQ(Spelt(" get, Post  A.test:8443/v1/** "), "GET,POST a.test:8443/v1/*");
  EXPECT_EQ(Spelt("DELETE https://a.test/x/"), "DELETE a.test:443/x");
  EXPECT_EQ(Spelt("ANY *.a.test"), "ANY *.a.test/*");
  EXPECT_EQ(Spelt("Read:a.test/v1/"), "GET,HEAD,OPTIONS a.test/v1/*");
  EXPECT_EQ(Spelt("write:*"), "WRITE */*");
  EXPECT_EQ(
      Spelt("push:a.test/me/*"),
      "GET a.test/me/*/info/refs?service=git-receive-pack | POST a.test/me/*/git-receive-pack");
  EXPECT_EQ(Spelt("fetch:https://a.test/r.git/"), Spelt("fetch:a.test:443/r"));
  EXPECT_EQ(Spelt("read:443"), "read:443");
  EXPECT_EQ(Spelt("a.test: 80, 81"), "a.test:80,81");
}

TEST(RequestFormsTest, NamesTheFault) {
  for (const auto& [text, fault] :
       std::map<std::string, std::string>{{"a.test/v1", "as in read:HOST/PATH"},
                                          {"fetch:a.test", "name a repository"},
                                          {"fetch:git@a.test:me/r", "no user"},
                                          {"read:@pypi", "no preset"},
                                          {"read:10.0.0.1/x", "needs a name"},
                                          {"GET a.test/*.json", "a whole segment"},
                                          {"GET a.test/a?b=1&c=2", "one NAME=VALUE"},
                                          {"GET a.test/../a", "above its root"},
                                          {"GET POST a.test", "is not a method"}}) {
    EXPECT_TRUE(FailsWith(ParseNetworkRules(v1::ACTION_ALLOW, text), fault)) << text;
  }
}

TEST(RequestFormsTest, AFileReadsBackAsItWasWritten) {
  const v1::Policy policy = PolicyOf(R"(record_answers = "1.5M"
secrets = ["B", " A ", "B"]
network.allow = ["fetch:a.test/r", { host = "b.test", methods = ["read"], path = "/v1/*" }]
tools.t = { secrets = ["C"], network.ask = ["write:*"] })");
  EXPECT_EQ(Subject(policy.network(4)), "GET,HEAD,OPTIONS b.test/v1/*");
  EXPECT_EQ(absl::StrJoin(policy.secrets(), ""), "AB");
  EXPECT_EQ(PolicyOf(FormatPolicyFile(policy)).DebugString(), policy.DebugString());
  EXPECT_TRUE(FailsWith(ParsePolicyFile("record_answers = '2G'", "f"), "at most 1G"));
  EXPECT_TRUE(FailsWith(ParsePolicyFile("secrets = 'A'", "f"), "must be a list"));
  EXPECT_TRUE(FailsWith(ParsePolicyFile("network.allow = [{host = 'a.test', methods = []}]", "f"),
                        "is empty"));
}

TEST(RequestRulesTest, ADenialWinsAndThenTheNarrowest) {
  const Rulebook book(PolicyOf(R"([network]
allow = ["read:a.test", "POST a.test/jobs/*/retry", "PUT *.test/wide"]
ask = ["write:a.test/jobs", "GET a.test/private/*"]
deny = ["GET a.test/admin/*", "DELETE *"])"));
  EXPECT_EQ(Judged(book, "GET", "/"), v1::ACTION_ALLOW);
  EXPECT_EQ(Judged(book, "POST", "/"), v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "WEBSOCKET", "/"), v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "PUT", "/wide/"), v1::ACTION_ALLOW);
  EXPECT_EQ(Judged(book, "PUT", "/WIDE"), v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "POST", "/jobs"), v1::ACTION_ASK);
  EXPECT_EQ(Judged(book, "POST", "/jobs/7/retry?now"), v1::ACTION_ALLOW);
  EXPECT_EQ(Judged(book, "POST", "/jobs/7%2f8/retry"), v1::ACTION_ASK);
  EXPECT_EQ(Judged(book, "DELETE", "/jobs/7"), v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "GET", "/Private"), v1::ACTION_ASK);
  for (const char* path :
       {"/admin", "/ADMIN/x", "/admin;a/x", "/admin.", "/admin%2Fx", "/%2fadmin"}) {
    EXPECT_EQ(Judged(book, "GET", path), v1::ACTION_DENY) << path;
  }
  EXPECT_EQ(Judged(book, "HEAD", "/admin"), v1::ACTION_DENY);
  EXPECT_EQ(Judged(Rulebook(PolicyOf("network = {allow = ['a.test'], deny = ['read:a.test/x']}")),
                   "WEBSOCKET", "/x"),
            v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "POST", "/JOBS"), v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "GET", "/administer"), v1::ACTION_ALLOW);
}

TEST(RequestRulesTest, OpensAndInspectsOnlyWhatItIsAbout) {
  const Rulebook book(PolicyOf(R"([network]
allow = ["read:a.test", "a.test:22", "b.test", "c.test", "10.0.0.1:22,443", "read:e.test"]
deny = ["write:c.test", "write:d.test", "e.test"])"));
  const auto judged = [&](const char* host, uint32_t port) {
    const Verdict verdict = book.JudgeConnection(host, port, {});
    return Cat(ActionWord(verdict.action), verdict.inspect ? ", inspect" : "");
  };
  EXPECT_EQ(judged("a.test", 443), "allow, inspect");
  EXPECT_EQ(judged("a.test", 22), "allow");
  EXPECT_EQ(judged("a.test", 8443), "deny");
  EXPECT_EQ(judged("b.test", 443), "allow");
  EXPECT_EQ(judged("c.test", 80), "allow, inspect");
  EXPECT_EQ(judged("d.test", 443), "deny");
  EXPECT_EQ(judged("e.test", 443), "deny");
  EXPECT_EQ(judged("10.0.0.1", 22), "allow");
  EXPECT_EQ(judged("10.0.0.1", 443), "deny");
  EXPECT_EQ(book.JudgeAddress("a.test", 443, "10.0.0.1", {}).action, v1::ACTION_ALLOW);
  EXPECT_EQ(book.JudgeAddress("a.test", 443, "169.254.169.254", {}).action, v1::ACTION_DENY);
  EXPECT_EQ(book.JudgeLookup("a.test", {}).action, v1::ACTION_ALLOW);
}

TEST(RequestRulesTest, CommandsThatOverlapGetWhatAllAreGranted) {
  const Rulebook book(PolicyOf(R"(secrets = ["A"]
network = { allow = ["read:a.test"], deny = ["ANY a.test/never"] }
tools.t = { secrets = ["A", "B"], network.allow = ["a.test"] })"));
  EXPECT_EQ(Judged(book, "POST", "/", {"t"}), v1::ACTION_ALLOW);
  EXPECT_EQ(Judged(book, "POST", "/", {"", "t"}), v1::ACTION_DENY);
  EXPECT_EQ(Judged(book, "GET", "/never", {"t"}), v1::ACTION_DENY);
  EXPECT_TRUE(book.GrantsSecret("B", {"t"}));
  EXPECT_TRUE(book.GrantsSecret("A", {"", "t"}));
  EXPECT_FALSE(book.GrantsSecret("B", {"", "t"}));
  EXPECT_FALSE(book.GrantsSecret("A", {"undeclared"}));
}

TEST(RequestComparisonTest, GivesAnExampleOfWhatIsWider) {
  const std::string fetch = "network.allow = ['fetch:a.test/r', '10.0.0.1:443']";
  EXPECT_OK(Compared(fetch, fetch));
  EXPECT_OK(Compared(fetch, "network.allow = ['*', '10.0.0.1:443']"));
  EXPECT_OK(Compared("network.ask = ['fetch:a.test/r']", fetch));
  EXPECT_TRUE(FailsWith(Compared("network.allow = ['push:a.test/r']", fetch), "git-receive-pack"));
  EXPECT_TRUE(FailsWith(Compared("network.allow = ['10.0.0.1:443']", fetch), "bare address"));
  EXPECT_TRUE(FailsWith(Compared("network.allow = ['a.test']", "network.allow = ['inspect:*']"),
                        "without the rule"));
  EXPECT_TRUE(FailsWith(
      Compared("network = {allow = ['read:a.test', 'GET a.test/X/y'], ask = ['GET a.test/x/*']}",
               "network = {allow = ['read:a.test'], ask = ['GET a.test/x/*']}"),
      "/X/y without asking"));
  const std::string careful =
      "network = {allow = ['inspect:a.test'], ask = ['ANY a.test/admin/delete']}";
  for (const char* path : {"/admin;", "/admin.", "/admin%2F", "/;x"}) {
    EXPECT_TRUE(FailsWith(Compared(Cat("network.allow = ['inspect:a.test", path, "']"), careful),
                          "/delete without asking"))
        << path;
  }
  EXPECT_EQ(
      Judged(Rulebook(PolicyOf("network.allow = ['ANY a.test/*/admin']")), "GET", "/;x/admin"),
      v1::ACTION_DENY);
  EXPECT_TRUE(FailsWith(Compared("secrets = ['A']", "secrets = ['B']"), "the secret A"));
  EXPECT_TRUE(FailsWith(Compared("record_answers = 2", "record_answers = 1"), "on record"));
}

TEST(RequestComparisonTest, ACeilingAddsItsDenialsAndItsRecording) {
  const v1::Policy ceiling = PolicyOf(
      "record_answers = '1M'\nsecrets = ['A']\nnetwork = {allow = ['*'], deny = ['write:*']}");
  ASSERT_OK_AND_ASSIGN(
      const v1::Policy capped,
      UnderCeiling(PolicyOf("network.allow = ['a.test']\ntools.t.secrets = ['A']"), ceiling));
  EXPECT_EQ(Judged(Rulebook(capped), "POST", "/"), v1::ACTION_DENY);
  EXPECT_EQ(capped.record_answers_bytes(), ceiling.record_answers_bytes());
  EXPECT_TRUE(
      FailsWith(UnderCeiling(PolicyOf("tools.t.secrets = ['B']"), ceiling), "the secret B"));
}

// The comparison tries a few examples, and this tries every request of a small world.
TEST(RequestComparisonTest, AgreesWithBruteForce) {
  std::mt19937 random(1);
  const auto pick = [&](const std::vector<std::string>& all) { return all[random() % all.size()]; };
  const auto random_policy = [&] {
    v1::Policy policy;
    for (size_t left = 1 + random() % 4; left > 0; --left) {
      v1::NetworkRule& rule = *policy.add_network();
      rule.set_action(std::array{v1::ACTION_ALLOW, v1::ACTION_ALLOW, v1::ACTION_ASK,
                                 v1::ACTION_DENY}[random() % 4]);
      rule.set_host("a.test");
      rule.add_methods(pick({"GET", "POST", "READ", "WRITE", "ANY"}));
      rule.set_path(Cat(pick({"/a", "/b", "/*"}), pick({"", "/a", "/*"}), pick({"", "", "/*"})));
    }
    return Normalised(policy).value();
  };
  std::vector<std::string> paths = {""};
  for (size_t i = 0; paths[i].size() < 8; ++i) {
    for (const char* segment : {"/a", "/b", "/c"}) paths.push_back(paths[i] + segment);
  }
  paths[0] = "/";
  int narrower = 0;
  for (int round = 0; round < 400; ++round) {
    const Rulebook inner(random_policy());
    const Rulebook outer(random_policy());
    bool wider = false;
    for (const std::string& path : paths) {
      for (const char* method : {"GET", "HEAD", "OPTIONS", "POST", "PUT", "WEBSOCKET"}) {
        wider = wider ||
                Strictness(Judged(inner, method, path)) < Strictness(Judged(outer, method, path));
      }
    }
    ASSERT_EQ(CheckNoWider(inner.policy(), outer.policy()).ok(), !wider)
        << FormatPolicyFile(inner.policy()) << FormatPolicyFile(outer.policy());
    narrower += wider ? 0 : 1;
  }
  EXPECT_GT(narrower, 40);
}

}  // namespace
}  // namespace snapvm::policy
