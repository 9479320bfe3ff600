// A session's life, with each failure at a chosen moment.

#include <chrono>
#include <future>
#include <memory>
#include <string>

#include "server/core/caller.h"
#include "server/daemon/options.h"
#include "tests/unit/session/test_host.h"

namespace snapvm::server {
namespace {

using Operation = fake::FakeVmm::Operation;

class SessionLife : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(host_.Create("work"));
    ASSERT_OK(host_.Exec("work", "echo one > /f"));
  }

  v1::Session Work() { return host_.Get("work").value(); }

  // Returns once the guest has started `script`, which then waits for FakeVmm::Release.
  std::future<StatusOr<TestHost::Result>> StartHeld(const std::string& script) {
    host_.vmm().Hold(script);
    auto result =
        std::async(std::launch::async, [this, script] { return host_.Exec("work", script); });
    EXPECT_TRUE(host_.vmm().WaitForRuns(script, 1, After(std::chrono::seconds(30))));
    return result;
  }

  TestHost host_;
};

TEST_F(SessionLife, AResultComesWithASnapshotThatHasItsWrites) {
  ASSERT_OK_AND_ASSIGN(const auto result, host_.Exec("work", "echo two >> /f; cat /f; exit 3"));
  EXPECT_EQ(result.output, "one\ntwo\n");
  EXPECT_EQ(result.step.exit_status(), 3);
  EXPECT_EQ(result.step.snapshot(), Work().head_snapshot());
  ASSERT_OK(host_.Fork(result.step.snapshot(), "fork"));
  ASSERT_OK(host_.Exec("work", "rm /f"));
  EXPECT_EQ(host_.Output("fork", "cat /f; hostname"), "one\ntwo\nfork\n");
}

TEST_F(SessionLife, APauseEndsTheVmAndOnlyAResumeStartsAnother) {
  ASSERT_OK(host_.Pause("work"));
  EXPECT_EQ(host_.vmm().LiveVms(), 0);
  EXPECT_EQ(ReasonOf(host_.Exec("work", "true").status()), v1::SESSION_PAUSED);
  ASSERT_OK(host_.Resume("work"));
  EXPECT_EQ(host_.Output("work", "cat /f"), "one\n");
}

TEST_F(SessionLife, AFailedCaptureOrRestoreChangesNothing) {
  const std::string head = Work().record_head();
  host_.vmm().FailNext(Operation::kCapture);
  EXPECT_TRUE(FailsWith(host_.Pause("work"), "a scripted failure"));
  host_.vmm().FailNext(Operation::kRestore);
  EXPECT_TRUE(FailsWith(host_.Fork("work@1", "fork"), "a scripted failure"));
  EXPECT_EQ(Work().record_head(), head);
  EXPECT_EQ(ReasonOf(host_.Get("fork").status()), v1::SESSION_NOT_FOUND);

  host_.vmm().FailNext(Operation::kRestore);
  EXPECT_TRUE(FailsWith(host_.Rewind("work", "work@0"), "a scripted failure"));
  EXPECT_EQ(host_.Output("work", "cat /f"), "one\n");
  EXPECT_EQ(host_.vmm().LiveVms(), 1);
}

TEST_F(SessionLife, AStepWhoseSnapshotFailsEndsWithALaterOne) {
  host_.vmm().FailNext(Operation::kCapture);
  EXPECT_TRUE(FailsWith(host_.Exec("work", "echo two >> /f"), "its snapshot is not stored"));
  ASSERT_TRUE(Eventually([&] { return host_.Steps("work")->back().state() == v1::Step::DONE; }));
  ASSERT_OK(host_.Fork("work@2", "fork"));
  EXPECT_EQ(host_.Output("fork", "cat /f"), "one\ntwo\n");
}

TEST_F(SessionLife, ACrashInterruptsTheOpenStepAndKeepsTheOnesBefore) {
  auto open = StartHeld("echo two >> /f");
  ASSERT_TRUE(host_.vmm().Crash("work"));
  EXPECT_EQ(ReasonOf(open.get().status()), v1::SESSION_FAILED);
  EXPECT_EQ(Work().state(), v1::Session::FAILED);
  EXPECT_EQ(host_.Steps("work")->back().state(), v1::Step::INTERRUPTED);
  ASSERT_OK(host_.Resume("work"));
  EXPECT_EQ(host_.Output("work", "cat /f"), "one\n");
}

TEST_F(SessionLife, ARewindInterruptsTheOpenStepAndLosesNoHistory) {
  auto open = StartHeld("echo two >> /f");
  ASSERT_OK(host_.Rewind("work", "work@0"));
  EXPECT_EQ(ReasonOf(open.get().status()), v1::STEP_INTERRUPTED);
  EXPECT_EQ(host_.Exec("work", "test -e /f")->step.exit_status(), 1);
  ASSERT_OK(host_.Rewind("work", "work@1"));
  EXPECT_EQ(host_.Output("work", "cat /f"), "one\n");
}

TEST_F(SessionLife, AColdBootKeepsTheDiskAlone) {
  ASSERT_OK(host_.Exec("work", "touch /run/gone"));
  ASSERT_OK(host_.Resume("work", /*cold=*/true));
  EXPECT_EQ(host_.Output("work", "test ! -e /run/gone && cat /f"), "one\n");
}

TEST_F(SessionLife, RemovalTakesALastSnapshotOrSaysWhyNot) {
  ASSERT_OK(host_.Fork("work", "unlucky"));
  const std::string before = Work().head_snapshot();
  ASSERT_OK(host_.Remove("work"));
  EXPECT_NE(Work().head_snapshot(), before);
  EXPECT_EQ(Work().last_snapshot_failure(), "");

  host_.vmm().FailNext(Operation::kCapture);
  ASSERT_OK(host_.Remove("unlucky"));
  EXPECT_EQ(host_.Get("unlucky")->last_snapshot_failure(), "a scripted failure");
  EXPECT_EQ(host_.vmm().LiveVms(), 0);
}

TEST_F(SessionLife, StepsThatEndDuringASnapshotShareTheNext) {
  const auto session = host_.daemon().sessions.Find(Caller(), "work").value();
  const auto step = [&] {
    return session->steps().Run({v1::Step::WRITE_FILE, "", {}, Request()},
                                [](Guest&) { return OkStatus(); });
  };
  std::vector<std::future<StatusOr<v1::Step>>> steps;
  host_.vmm().SetHook([&](Operation) {
    if (!steps.empty()) return OkStatus();
    for (int i = 0; i < 2; ++i) steps.push_back(std::async(std::launch::async, step));
    EXPECT_TRUE(Eventually([&] { return session->queue().size() == 2; }));
    return OkStatus();
  });
  const int captures = host_.vmm().Count(Operation::kCapture);
  ASSERT_OK(host_.Keep("work"));
  for (auto& each : steps) each.wait();
  for (auto& each : steps) EXPECT_EQ(each.get()->snapshot(), Work().head_snapshot());
  EXPECT_EQ(host_.vmm().Count(Operation::kCapture), captures + 2);
  host_.vmm().SetHook(nullptr);
}

TEST_F(SessionLife, AnIdleSessionPausesAndWakesWhenItIsUsed) {
  v1::SessionSettings settings;
  settings.mutable_idle_timeout()->set_seconds(1);
  ASSERT_OK(host_.Create("idle", settings));
  ASSERT_TRUE(Eventually([&] { return host_.Get("idle")->pause_reason() == v1::Session::IDLE; }));
  EXPECT_EQ(host_.Output("idle", "echo awake"), "awake\n");
  EXPECT_EQ(Work().state(), v1::Session::RUNNING);
}

TEST(SessionWatchdog, FailsAGuestThatStopsAnswering) {
  Options options = TestOptions();
  options.hang_timeout = std::chrono::seconds(2);
  TestHost host(options);
  ASSERT_OK(host.Create("work"));
  ASSERT_TRUE(host.vmm().SetAgentDelay("work", fake::FakeVmm::kHang));
  ASSERT_TRUE(Eventually([&] { return host.Get("work")->state() == v1::Session::FAILED; }));
  EXPECT_TRUE(FailsWith(host.Exec("work", "true"), "did not answer"));
}

}  // namespace
}  // namespace snapvm::server
