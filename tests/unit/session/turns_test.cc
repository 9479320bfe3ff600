// Turns in a session's record, with each failure at a chosen moment. The fake VM has no network, so
// these stand in for its requests. e2e/test_turns.py has the whole.

#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "policy/file.h"
#include "server/session/session.h"
#include "tests/unit/session/test_host.h"

namespace snapvm::server {
namespace {

class SessionTurns : public ::testing::Test {
 protected:
  static constexpr char kAgent[] = "await /done";

  void SetUp() override {
    ASSERT_OK(host_.Create("work"));
    agent_ = std::async(std::launch::async, [this] { return host_.Exec("work", kAgent); });
    ASSERT_TRUE(host_.vmm().WaitForRuns(kAgent, 1, After(std::chrono::seconds(30))));
  }

  void TearDown() override { host_.Remove("work").IgnoreError(); }

  std::shared_ptr<Session> Find(const std::string& name = "work") {
    return host_.daemon().sessions.Find({Tokens::Local(), Need::kUse}, name).value();
  }

  static StatusOr<Turn::Steps> Await(const Turn& turn) {
    EXPECT_TRUE(Eventually([&] { return turn.outcome().has_value(); }));
    return turn.outcome().value_or(absl::DeadlineExceededError("not settled"));
  }

  // A request and its answer. Returns its step.
  uint64_t TakeTurn() {
    const std::shared_ptr<Turn> turn = Find()->turns().Begin("POST /", "body");
    const uint64_t number = Await(*turn).value().begun;
    turn->SetAnswered();
    turn->Leave();
    return number;
  }

  v1::Step StepOf(uint64_t number) { return Find()->record().GetStep(number).value(); }
  bool IsHeld(const std::string& name) { return Find(name)->turns().Holds("POST /"); }

  TestHost host_;
  std::future<StatusOr<TestHost::Result>> agent_;
};

TEST_F(SessionTurns, TheLastTurnEndsWithItsCommand) {
  ASSERT_EQ(TakeTurn(), 2);
  ASSERT_OK(host_.Exec("work", "true"));
  // The command that had the turn before, and not the one that began last.
  host_.vmm().Hold("echo");
  auto other = std::async(std::launch::async, [this] { return host_.Exec("work", "echo"); });
  ASSERT_TRUE(host_.vmm().WaitForRuns("echo", 1, After(std::chrono::seconds(30))));
  ASSERT_EQ(TakeTurn(), 5);
  host_.vmm().Release("echo");
  ASSERT_OK(other.get());
  EXPECT_EQ(StepOf(5).turn().command_step(), 1);
  EXPECT_EQ(StepOf(5).state(), v1::Step::RUNNING);

  ASSERT_OK(host_.Exec("work", "touch /done"));
  ASSERT_OK_AND_ASSIGN(const TestHost::Result result, agent_.get());
  EXPECT_EQ(StepOf(5).snapshot(), result.step.snapshot());
  EXPECT_TRUE(host_.IsWhole());
}

TEST_F(SessionTurns, NoAnswerPassesBeforeTheCapture) {
  std::promise<void> reached;
  std::promise<void> proceed;
  host_.vmm().SetHook([&, go = proceed.get_future().share()](fake::FakeVmm::Operation) {
    reached.set_value();
    go.wait();
    return OkStatus();
  });
  const std::shared_ptr<Turn> turn = Find()->turns().Begin("POST /", "one");
  reached.get_future().wait();
  host_.vmm().SetHook({});
  EXPECT_FALSE(turn->MayAnswer().value());
  EXPECT_EQ(Find()->turns().Begin("POST /", "beside it"), turn);
  proceed.set_value();
  ASSERT_OK(Await(*turn));
  EXPECT_TRUE(turn->MayAnswer().value());

  turn->SetAnswered();
  const std::shared_ptr<Turn> next = Find()->turns().Begin("POST /", "one");
  EXPECT_EQ(Await(*next).value().begun, 3);
}

TEST_F(SessionTurns, ARequestWithNoSnapshotIsNotAnsweredAndItsRetryTakesOne) {
  host_.vmm().FailNext(fake::FakeVmm::Operation::kCapture);
  const std::shared_ptr<Turn> failed = Find()->turns().Begin("POST /", "body");
  EXPECT_TRUE(FailsWith(Await(*failed), "a scripted failure"));
  EXPECT_FALSE(failed->MayAnswer().ok());
  failed->Leave();
  EXPECT_EQ(TakeTurn(), 2);
}

TEST_F(SessionTurns, ATurnOutlastsAPauseAndEndsInARewindOrARemoval) {
  ASSERT_EQ(TakeTurn(), 2);
  ASSERT_OK(host_.Pause("work"));
  agent_.wait();
  host_.Restart();
  ASSERT_OK(host_.Resume("work"));
  EXPECT_EQ(StepOf(2).state(), v1::Step::RUNNING);
  EXPECT_FALSE(IsHeld("work"));

  ASSERT_OK(host_.Rewind("work", "work@2^"));
  EXPECT_EQ(StepOf(2).snapshot(), StepOf(3).snapshot_before());
  EXPECT_TRUE(IsHeld("work"));
  ASSERT_OK(host_.Resume("work"));
  EXPECT_FALSE(IsHeld("work"));

  ASSERT_EQ(TakeTurn(), 4);
  ASSERT_OK(host_.Remove("work"));
  EXPECT_EQ(StepOf(4).snapshot(), host_.Get("work")->head_snapshot());
  EXPECT_TRUE(host_.IsWhole());
}

TEST_F(SessionTurns, AnAgentIsHeldEvenIfItIsBroughtBackFromBeforeItsFirstTurn) {
  ASSERT_OK(host_.Exec("work", "true"));
  ASSERT_EQ(TakeTurn(), 3);
  ASSERT_OK(host_.Fork("work@2", "early"));
  ASSERT_OK(host_.Fork("work@0", "empty"));
  EXPECT_TRUE(IsHeld("early"));
  EXPECT_FALSE(IsHeld("empty"));
  EXPECT_FALSE(IsHeld("work"));
  ASSERT_OK(host_.Resume("early", /*cold=*/true));
  EXPECT_FALSE(IsHeld("early"));
}

TEST_F(SessionTurns, WithNoSnapshotBeforeAStepItsRefIsRefused) {
  v1::SessionSettings settings;
  settings.set_snapshot_mode(v1::SNAPSHOT_MODE_ON_REQUEST);
  ASSERT_OK(host_.Create("thin", settings));
  ASSERT_OK(host_.Exec("thin", "touch /a"));
  ASSERT_OK(host_.Exec("thin", "touch /b"));
  ASSERT_EQ(Await(*Find("thin")->turns().Begin("POST /", "body")).value().begun, 3);
  EXPECT_TRUE(FailsWith(host_.Rewind("thin", "thin@2^"), "only on request"));
  EXPECT_TRUE(FailsWith(host_.Rewind("thin", "thin@3^"), "only on request"));
  EXPECT_TRUE(FailsWith(host_.Rewind("thin", "thin@0^"), "nothing comes before"));
  EXPECT_EQ(host_.Rewind("thin", "thin@1^"), OkStatus());
}

TEST_F(SessionTurns, ATurnWhoseCommandEndsMeanwhileIsNotLeftOpen) {
  ASSERT_OK(host_.Create("short"));
  host_.vmm().Hold("true");
  auto command = std::async(std::launch::async, [this] { return host_.Exec("short", "true"); });
  ASSERT_TRUE(host_.vmm().WaitForRuns("true", 1, After(std::chrono::seconds(30))));
  // A mark's snapshot keeps both the turn and the command's end waiting.
  std::promise<void> proceed;
  host_.vmm().SetHook([go = proceed.get_future().share()](fake::FakeVmm::Operation) {
    go.wait();
    return OkStatus();
  });
  const int captures = host_.vmm().Count(fake::FakeVmm::Operation::kCapture);
  const std::shared_ptr<Session> session = Find("short");
  ASSERT_OK(session->turns().Mark("m"));
  EXPECT_TRUE(
      Eventually([&] { return host_.vmm().Count(fake::FakeVmm::Operation::kCapture) > captures; }));
  const std::shared_ptr<Turn> turn = session->turns().Begin("POST /", "body");
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  host_.vmm().Release("true");
  proceed.set_value();
  ASSERT_OK(command.get());
  ASSERT_OK_AND_ASSIGN(const Turn::Steps steps, Await(*turn));
  EXPECT_EQ(session->record().GetStep(steps.begun)->state(), v1::Step::DONE);
}

TEST_F(SessionTurns, AnExclusiveSecretsHostCannotBeReachedByItsAddress) {
  const Caller admin{Tokens::Local(), Need::kUse};
  v1::SetSecretRequest secret;
  secret.set_name("KEY");
  secret.set_value("a-dummy-key");
  secret.add_hosts("model.test");
  ASSERT_OK(host_.daemon().vault.Set(admin, secret));
  v1::SetPolicyRequest in;
  in.set_session("work");
  ASSERT_OK_AND_ASSIGN(*in.mutable_policy(), policy::ParsePolicyFile(R"(exclusive_secrets = ["KEY"]
    network.allow = ["model.test", "203.0.113.7:22,443"])",
                                                                     "test"));
  v1::SetPolicyResponse out;
  ASSERT_OK(host_.daemon().policy_api.Set(admin, in, out));
  const SessionPolicy& policy = Find()->policy();
  EXPECT_TRUE(policy.Judge({"model.test", 80}).inspect);
  EXPECT_EQ(policy.Judge({"203.0.113.7", 443}).action, v1::ACTION_DENY);
  EXPECT_EQ(policy.Judge({"203.0.113.7", 22}).action, v1::ACTION_ALLOW);
}

TEST_F(SessionTurns, TurnsMarksAndRewindsMayRace) {
  const std::shared_ptr<Session> session = Find();
  ASSERT_EQ(TakeTurn(), 2);
  const auto ask = [&](bool marks) {
    for (int i = 0; i < 10; ++i) {
      const std::shared_ptr<Turn> turn =
          marks ? session->turns().Mark("m").value() : session->turns().Begin("POST /", Cat(i));
      Await(*turn).IgnoreError();
      turn->SetAnswered();
      if (!marks) turn->Leave();
    }
  };
  {
    const std::jthread first(ask, false);
    const std::jthread second(ask, false);
    const std::jthread hook(ask, true);
    for (int i = 0; i < 3; ++i) ASSERT_OK(host_.Rewind("work", "work@2^"));
  }
  ASSERT_OK_AND_ASSIGN(const std::vector<v1::Step> steps, host_.Steps("work"));
  const auto open_turn = [](const v1::Step& step) {
    return step.has_turn() && step.state() != v1::Step::DONE;
  };
  EXPECT_LE(std::ranges::count_if(steps, open_turn), 1);
  EXPECT_TRUE(host_.IsWhole());
}

}  // namespace
}  // namespace snapvm::server
