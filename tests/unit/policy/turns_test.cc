// Turn rules and exclusive secrets in a policy.

#include "policy/turns.h"

#include "base/text.h"
#include "policy/compare.h"
#include "policy/policy.h"
#include "policy/rulebook.h"
#include "tests/support/testing.h"
#include "tests/unit/policy/policies.h"

namespace snapvm::policy {
namespace {

constexpr char kAgentKeys[] = R"(exclusive_secrets = ["KEY"]
turns = ["POST model.test/v1/messages"]
)";
constexpr char kAgentNetwork[] = R"(network.allow = ["*.test", "10.0.0.1:443,22"])";

TEST(TurnRule, HasOneSpellingHoweverItIsTyped) {
  for (const char* text : {"POST a.test:443/v1", " post\tHTTPS://A.test/v1/ \r"}) {
    EXPECT_EQ(Subject(ParseTurnRule(text).value()), "POST a.test:443/v1") << text;
  }
  for (const char* text : {"a.test/v1", "", "write:a.test", "GET,POST a.test/", "fetch:a.test/r"}) {
    EXPECT_TRUE(FailsWith(ParseTurnRule(text), "write one method")) << text;
  }
  EXPECT_TRUE(FailsWith(ParseTurnRule("WEBSOCKET a.test/v1"), "inside a WebSocket"));

  const v1::Policy policy = PolicyOf(kAgentKeys);
  EXPECT_EQ(PolicyOf(FormatPolicyFile(policy)).DebugString(), policy.DebugString());
}

TEST(TurnRule, CannotBeDodgedByAnotherSpellingOrABareAddress) {
  const Rulebook book(PolicyOf(Cat(kAgentKeys, kAgentNetwork)));
  const auto begins = [&](const char* method, const char* target) {
    return book.BeginsTurn("model.test", 443, {method, ParseTarget(target).value()});
  };
  for (const char* target : {"/v1/messages?beta=true", "/V1/messages/", "/v1/%6dessages;x"}) {
    EXPECT_TRUE(begins("POST", target)) << target;
  }
  EXPECT_FALSE(begins("POST", "/v1/messages/count_tokens"));
  EXPECT_FALSE(begins("GET", "/v1/messages"));
  EXPECT_TRUE(book.JudgeConnection("model.test", 443, {}).inspect);
  EXPECT_FALSE(book.JudgeConnection("other.test", 443, {}).inspect);
  EXPECT_EQ(book.JudgeConnection("10.0.0.1", 443, {}).action, v1::ACTION_DENY);
  EXPECT_EQ(book.JudgeConnection("10.0.0.1", 22, {}).action, v1::ACTION_ALLOW);
}

TEST(TurnRule, AllowsNothingButMarks) {
  const Rulebook book(PolicyOf(kAgentKeys));
  EXPECT_EQ(book.JudgeConnection("model.test", 443, {}).action, v1::ACTION_DENY);
  EXPECT_EQ(book.JudgeLookup(kMarkHost, {}).action, v1::ACTION_ALLOW);
  EXPECT_TRUE(book.JudgeConnection(kMarkHost, 80, {}).inspect);
  EXPECT_EQ(Rulebook(v1::Policy()).JudgeLookup(kMarkHost, {}).action, v1::ACTION_DENY);
  const Rulebook denying(PolicyOf(Cat(kAgentKeys, "network.deny = ['", kMarkHost, "']")));
  EXPECT_EQ(denying.JudgeConnection(kMarkHost, 80, {}).action, v1::ACTION_DENY);
}

TEST(TurnRule, AnAgentCannotDropItOrAnExclusiveSecret) {
  const v1::Policy whole = PolicyOf(Cat(kAgentKeys, kAgentNetwork));
  v1::Policy less = whole;
  less.clear_turns();
  EXPECT_TRUE(FailsWith(CheckNoWider(less, whole), "drop the turn rule"));
  less.clear_exclusive_secrets();
  EXPECT_TRUE(FailsWith(CheckNoWider(less, whole), "other credentials"));
  EXPECT_EQ(CheckNoWider(whole, less), OkStatus());
  EXPECT_EQ(CheckNoWider(v1::Policy(), whole), OkStatus());
  EXPECT_EQ(UnderCeiling(less, whole).value().DebugString(), whole.DebugString());
}

}  // namespace
}  // namespace snapvm::policy
