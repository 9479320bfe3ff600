// A call that is made again with its request id runs once.

#include <chrono>
#include <future>
#include <string>
#include <vector>

#include "tests/unit/session/test_host.h"

namespace snapvm::server {
namespace {

constexpr char kAppend[] = "echo x >> /count; cat /count";

class Retries : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(host_.Create("work", {}, "create")); }

  std::future<StatusOr<TestHost::Result>> Start() {
    return std::async(std::launch::async, [this] { return host_.Exec("work", kAppend, "append"); });
  }

  TestHost host_;
};

TEST_F(Retries, ThoseThatComeTogetherAllGetTheOneResult) {
  std::vector<std::future<StatusOr<TestHost::Result>>> calls(8);
  for (auto& call : calls) call = Start();
  for (auto& call : calls) {
    ASSERT_OK_AND_ASSIGN(const TestHost::Result result, call.get());
    EXPECT_EQ(result.output, "x\n");
    EXPECT_EQ(result.step.number(), 1);
  }
  EXPECT_EQ(host_.vmm().Runs(kAppend), 1);
}

TEST_F(Retries, OneAfterARestartGetsTheStoredResultAndStartsNoVm) {
  const std::string id = host_.Get("work")->id();
  ASSERT_OK(Start().get());
  host_.Restart();
  EXPECT_EQ(host_.Create("work", {}, "create")->id(), id);
  EXPECT_EQ(Start().get()->output, "x\n");
  EXPECT_EQ(host_.vmm().Count(fake::FakeVmm::Operation::kRestore), 0);
}

TEST_F(Retries, OneFollowsACommandThatWasRunningAtAPause) {
  host_.vmm().Hold(kAppend);
  auto first = Start();
  ASSERT_TRUE(host_.vmm().WaitForRuns(kAppend, 1, After(std::chrono::seconds(30))));
  ASSERT_OK(host_.Pause("work"));
  EXPECT_EQ(ReasonOf(first.get().status()), v1::SESSION_PAUSED);
  host_.vmm().Release(kAppend);
  ASSERT_OK(host_.Resume("work"));
  EXPECT_EQ(Start().get()->output, "x\n");
  EXPECT_EQ(host_.vmm().Runs(kAppend), 1);
}

TEST_F(Retries, ACallThatFailedBeforeItsStepBeganRunsAgain) {
  ASSERT_OK(host_.Pause("work"));
  EXPECT_EQ(ReasonOf(Start().get().status()), v1::SESSION_PAUSED);
  ASSERT_OK(host_.Resume("work"));
  EXPECT_EQ(Start().get()->output, "x\n");
}

TEST_F(Retries, AnIdIsRefusedForAnotherCall) {
  ASSERT_OK(Start().get());
  EXPECT_EQ(ReasonOf(host_.Exec("work", "true", "append").status()), v1::REQUEST_ID_REUSED);
}

}  // namespace
}  // namespace snapvm::server
