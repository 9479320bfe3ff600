// Threads make random calls at once. The seed repeats their choices, but not their timing.
// scripts/soak runs these for longer.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "tests/support/soak.h"
#include "tests/unit/session/test_host.h"

namespace snapvm::server {
namespace {

using Action = std::function<Status(std::mt19937_64& random)>;

// What a call may fail with because another came first.
bool LostARace(const Status& status) {
  constexpr v1::ErrorReason kReasons[] = {
      v1::SESSION_PAUSED,     v1::SESSION_FAILED,  v1::STEP_INTERRUPTED, v1::SESSION_NOT_FOUND,
      v1::SNAPSHOT_NOT_FOUND, v1::SNAPSHOT_IN_USE, v1::SESSION_BUSY,     v1::SESSION_ELSEWHERE};
  return std::ranges::count(kReasons, ReasonOf(status)) > 0;
}

Status Tolerated(const Status& status) { return LostARace(status) ? OkStatus() : status; }

// Has four threads each take `count` random actions. It goes on until each
// action has succeeded, so that none is only ever refused.
void Race(const std::map<std::string, Action>& actions, uint64_t count) {
  std::vector<std::atomic<int>> successes(actions.size());
  const auto all_succeeded = [&] {
    return std::ranges::all_of(successes, [](const auto& each) { return each > 0; });
  };
  const auto work = [&](uint64_t seed) {
    std::mt19937_64 random(seed);
    for (uint64_t i = 0; i < count || (i < 50 * count && !all_succeeded()); ++i) {
      const size_t index = random() % actions.size();
      const auto& [name, action] = *std::next(actions.begin(), index);
      const Status status = action(random);
      if (status.ok()) ++successes[index];
      EXPECT_TRUE(status.ok() || LostARace(status))
          << "seed " << SoakSeed() << ", " << name << ": " << status;
    }
  };
  {
    std::vector<std::jthread> threads(4);
    for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(work, SoakSeed() * 4 + i);
  }
  EXPECT_TRUE(all_succeeded()) << "seed " << SoakSeed();
}

// Appends numbered lines to a file, and remembers those whose results were seen.
class Appender {
 public:
  Status Append(TestHost& host) {
    const std::string line = Cat("line-", ++last_, "-end");
    ASSIGN_OR_RETURN(const TestHost::Result result,
                     host.Exec("work", Cat("echo ", line, " >> /log")));
    const MutexLock lock(mutex_);
    seen_[line] = result.step.snapshot();
    return OkStatus();
  }

  // Each line, with the snapshot of its step.
  std::map<std::string, std::string> seen() {
    const MutexLock lock(mutex_);
    return seen_;
  }

  void ExpectEachOnceIn(const std::string& log) {
    for (const auto& [line, snapshot] : seen()) {
      EXPECT_NE(log.find(line), std::string::npos) << line << " is lost; seed " << SoakSeed();
      EXPECT_EQ(log.find(line), log.rfind(line)) << line << " ran twice; seed " << SoakSeed();
    }
  }

 private:
  std::atomic<int> last_ = 0;
  Mutex mutex_;
  std::map<std::string, std::string> seen_ ABSL_GUARDED_BY(mutex_);
};

std::string SomeStep(TestHost& host, std::mt19937_64& random) {
  return Cat("work@", random() % (host.Get("work").value_or(v1::Session()).last_step() + 1));
}

Status ForkAndPurge(TestHost& host, const std::string& ref) {
  ASSIGN_OR_RETURN(const v1::Session fork, host.Fork(ref, ""));
  RETURN_IF_ERROR(host.Exec(fork.id(), "echo fork >> /log").status());
  RETURN_IF_ERROR(host.Remove(fork.id()));
  return host.Purge(fork.id());
}

// A crash that is noticed only now may still fail the session once.
std::string FinalLog(TestHost& host) {
  StatusOr<TestHost::Result> log;
  EXPECT_TRUE(Eventually([&] {
    return host.Resume("work").ok() && (log = host.Exec("work", "cat /log")).ok();
  })) << log.status();
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::count(host.Steps("work").value(), v1::Step::RUNNING, &v1::Step::state) == 0;
  }));
  return log.ok() ? log->output : "";
}

TEST(SessionRace, NoResultIsLostOrRepeatedByPausesCrashesAndExpiry) {
  TestHost host;
  ASSERT_OK(host.Create("work"));
  Appender appender;
  const auto append = [&](auto&) { return appender.Append(host); };
  Race({{"append", append},
        {"append too", append},
        {"pause", [&](auto&) { return host.Pause("work"); }},
        {"resume", [&](auto&) { return host.Resume("work"); }},
        {"resume too", [&](auto&) { return host.Resume("work"); }},
        {"keep", [&](auto&) { return host.Keep("work"); }},
        {"fork", [&](auto& random) { return ForkAndPurge(host, SomeStep(host, random)); }},
        {"remove a snapshot",
         [&](auto& random) { return host.RemoveSnapshot(SomeStep(host, random)); }},
        {"expire", [&](auto&) { return host.Collect(/*max_snapshots=*/8).status(); }},
        {"crash",
         [&](auto& random) {
           if (random() % 4 == 0) host.vmm().Crash(host.Get("work")->id());
           return OkStatus();
         }}},
       SoakCount(40));
  appender.ExpectEachOnceIn(FinalLog(host));
  EXPECT_TRUE(host.IsWhole());
}

TEST(SessionRace, EachResultIsInItsOwnSnapshotWhateverReplacesTheGuest) {
  TestHost host;
  ASSERT_OK(host.Create("work"));
  Appender appender;
  const auto append = [&](auto&) { return appender.Append(host); };
  Race({{"append", append},
        {"append too", append},
        {"rewind", [&](auto& random) { return host.Rewind("work", SomeStep(host, random)); }},
        {"cold boot", [&](auto&) { return host.Resume("work", /*cold=*/true); }},
        {"pause", [&](auto&) { return host.Pause("work"); }},
        {"resume", [&](auto&) { return host.Resume("work"); }},
        {"fork", [&](auto&) { return ForkAndPurge(host, "work"); }}},
       SoakCount(25));
  for (const auto& [line, snapshot] : appender.seen()) {
    ASSERT_OK(host.Rewind("work", snapshot));
    EXPECT_NE(host.Output("work", "cat /log").find(line), std::string::npos) << line;
  }
  EXPECT_TRUE(host.IsWhole());
}

TEST(SessionRace, ARemovalKeepsEveryResultThatWasSeen) {
  TestHost host;
  for (uint64_t round = 0; round < SoakCount(10); ++round) {
    ASSERT_OK(host.Create("work"));
    Appender appender;
    ASSERT_OK(appender.Append(host));
    Race({{"append", [&](auto&) { return Tolerated(appender.Append(host)); }},
          {"pause and resume",
           [&](auto&) {
             const Status paused = host.Pause("work");
             return Tolerated(paused.ok() ? host.Resume("work") : paused);
           }},
          {"remove", [&](auto&) { return Tolerated(host.Remove("work")); }}},
         3);
    const v1::Session removed = host.Get("work").value();
    EXPECT_EQ(removed.state(), v1::Session::REMOVED);
    EXPECT_EQ(removed.last_snapshot_failure(), "");
    ASSERT_OK_AND_ASSIGN(const v1::Session fork, host.Fork(removed.id(), ""));
    appender.ExpectEachOnceIn(host.Output(fork.id(), "cat /log"));
    ASSERT_OK(host.Remove(fork.id()));
  }
  EXPECT_TRUE(Eventually([&] { return host.vmm().LiveVms() == 0; }));
  EXPECT_TRUE(host.IsWhole());
}

TEST(SessionRace, TwoDaemonsPassASessionBackAndForthBesideExpiry) {
  const auto bucket = std::make_shared<MemoryBucket>();
  std::array<TestHost, 2> hosts = {TestHost(TestOptions(), bucket),
                                   TestHost(TestOptions(), bucket)};
  ASSERT_OK(hosts[0].Create("work"));
  ASSERT_OK(hosts[0].Push("work"));
  ASSERT_OK(hosts[1].Pull("work"));
  Appender appender;
  const auto release = [](TestHost& host) {
    RETURN_IF_ERROR(host.Pause("work"));
    return host.Push("work");
  };
  const auto take_over = [&](TestHost& host) {
    RETURN_IF_ERROR(host.Pull("work"));
    return host.Resume("work");
  };
  std::map<std::string, Action> actions;
  for (size_t i = 0; i < hosts.size(); ++i) {
    TestHost& host = hosts[i];
    actions[Cat("release ", i)] = [&](auto&) { return release(host); };
    actions[Cat("pull ", i)] = [&](auto&) { return host.Pull("work"); };
    actions[Cat("expire ", i)] = [&](auto&) { return host.Collect(/*max_snapshots=*/2).status(); };
    actions[Cat("take over and append ", i)] = [&](auto&) {
      RETURN_IF_ERROR(take_over(host));
      return appender.Append(host);
    };
  }
  Race(actions, SoakCount(25));

  // Only its owner can release it. If both had been owners, one's lines would be missing.
  for (TestHost& host : hosts) EXPECT_OK(Tolerated(release(host)));
  ASSERT_OK(take_over(hosts[0]));
  appender.ExpectEachOnceIn(FinalLog(hosts[0]));
  ASSERT_OK(hosts[1].Pull("work"));
  EXPECT_EQ(ReasonOf(hosts[1].Resume("work")), v1::SESSION_ELSEWHERE);
  for (TestHost& host : hosts) EXPECT_TRUE(host.IsWhole());
}

}  // namespace
}  // namespace snapvm::server
