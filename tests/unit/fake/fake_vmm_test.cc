// The fake VM, as the daemon sees it.
#include "tests/fake/fake_vmm.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "tests/support/testing.h"
#include "vmm/agent_call.h"

namespace snapvm::fake {
namespace {

using namespace std::chrono_literals;
using Operation = FakeVmm::Operation;
namespace agent = vmm::agent;

constexpr uint64_t kSize = 8 * kMiB;

struct Bytes final : vmm::Disk, vmm::MemoryImage {
  Status Read(uint64_t offset, std::span<char> buffer) const override {
    content.copy(buffer.data(), buffer.size(), offset);
    return OkStatus();
  }
  Status Read(uint64_t offset, std::span<char> buffer) override {
    return std::as_const(*this).Read(offset, buffer);
  }
  Status Write(uint64_t offset, std::string_view data) override {
    content.replace(offset, data.size(), data);
    return OkStatus();
  }
  std::string key() const override { return ""; }
  std::string family() const override { return ""; }
  uint64_t size_bytes() const override { return kSize; }
  StatusOr<std::vector<Extent>> DataExtents() const override { return {{{0, kSize}}}; }

  std::string content = std::string(kSize, '\0');
};

v1::Machine SmallMachine() {
  v1::Machine machine;
  machine.set_memory_bytes(kSize);
  machine.set_disk_bytes(kSize);
  return machine;
}

// The daemon's side of one VM.
class Driver {
 public:
  Driver(StatusOr<std::unique_ptr<vmm::Vm>> started, const std::string& name)
      : vm(std::move(started).value()), channel_(vmm::HostChannel::Start(vm->TakeAgentSocket())) {
    agent::Request request;
    request.mutable_activate()->set_host_name(name);
    request.mutable_activate()->add_command_ids("kept");
    EXPECT_OK(Ask(request));
  }

  vmm::AgentCall Start(const agent::Request& request) {
    return vmm::AgentCall::Start(*channel_, request, After(10s),
                                 [] { return absl::UnavailableError("lost"); })
        .value();
  }

  Status Ask(const agent::Request& request) { return Start(request).Receive(After(10s)).status(); }

  vmm::AgentCall StartScript(const std::string& script, const std::string& id = "kept") {
    agent::Request request;
    request.mutable_run()->set_command_id(id);
    v1::CommandSpec& spec = *request.mutable_run()->mutable_spec();
    for (const char* word : {"sh", "-c", script.c_str()}) spec.add_argv(word);
    spec.set_open_input(true);
    return Start(request);
  }

  // The output, and then the exit status in brackets.
  static std::string Finish(vmm::AgentCall call) {
    for (std::string output;;) {
      const agent::Reply reply = call.Receive(After(10s)).value();
      output += reply.output().data();
      if (reply.has_output()) {
        agent::Input input;
        input.set_acknowledged(reply.output().offset() + reply.output().data().size());
        EXPECT_OK(call.Send(input, After(10s)));
      }
      if (!reply.has_exit()) continue;
      EXPECT_OK(call.Send(vmm::FinishInput(), After(10s)));
      EXPECT_TRUE(call.Receive(After(10s)).value().done());
      return Cat(output, "[", reply.exit().status(), "]");
    }
  }

  std::string Run(const std::string& script) { return Finish(StartScript(script, "other")); }

  StatusOr<std::string> Capture(Bytes& memory) const {
    return vm->Capture([&](uint64_t at, std::string_view pages) { return memory.Write(at, pages); },
                       [] {});
  }

  const std::unique_ptr<vmm::Vm> vm;

 private:
  const std::unique_ptr<vmm::HostChannel> channel_;
};

class FakeVmTest : public ::testing::Test {
 protected:
  StatusOr<std::unique_ptr<vmm::Vm>> Boot() { return vmm_.Boot({SmallMachine(), disk_}); }

  FakeVmm vmm_;
  const std::shared_ptr<Bytes> disk_ = std::make_shared<Bytes>();
  Driver guest_{Boot(), "first"};
};

TEST_F(FakeVmTest, RunsScripts) {
  EXPECT_EQ(guest_.Run("echo 'a  b' \"c\"; hostname; exit 3; echo no"), "a  b c\nfirst\n[3]");
  EXPECT_EQ(guest_.Run("false && echo no || echo -n yes"), "yes[0]");
  EXPECT_EQ(guest_.Run("seq 2 > f; echo 3 >> /root/f; sleep 0.01; cat f"), "1\n2\n3\n[0]");
  EXPECT_EQ(guest_.Run("wc -l < f; printf '\\101\\n'"), "3\nA\n[0]");
  EXPECT_EQ(guest_.Run("rm f && test ! -e f && test -e f"), "[1]");
  EXPECT_EQ(guest_.Run("head -c 3000000 /dev/zero; true"), std::string(3000000, '\0') + "[0]");
}

TEST_F(FakeVmTest, FailsLoudlyOnWhatItLacks) {
  for (const char* script : {"make || true", "echo a | cat", "echo $UNSET", "cat f 2>/dev/null"}) {
    EXPECT_THAT(guest_.Run(script),
                ::testing::AllOf(::testing::StartsWith(std::string(kUnsupported)),
                                 ::testing::EndsWith("[127]")));
  }
}

TEST_F(FakeVmTest, ACopyInAnotherVmmGoesOnWithItsCommandsOutputAndFiles) {
  vmm::AgentCall call = guest_.StartScript("echo old > /run/f; echo up; cat; cat /run/f");
  while (!call.Receive(After(10s)).value().has_output()) {
  }
  const auto memory = std::make_shared<Bytes>();
  ASSERT_OK_AND_ASSIGN(const std::string devices, guest_.Capture(*memory));
  EXPECT_EQ(guest_.Run("echo new > /run/f"), "[0]");

  FakeVmm other;
  Driver copy(other.Restore({SmallMachine(), vmm_.platform(), disk_, memory, devices}), "copy");
  agent::Request request;
  request.mutable_write_input()->set_command_id("kept");
  request.mutable_write_input()->set_data("typed\n");
  request.mutable_write_input()->set_close(true);
  EXPECT_OK(copy.Ask(request));
  request.mutable_follow()->set_command_id("kept");
  request.mutable_follow()->set_offset(1);
  EXPECT_EQ(Driver::Finish(copy.Start(request)), "p\ntyped\nold\n[0]");
  EXPECT_EQ(vmm_.ReadGuestFile("first", "/run/f"), "new\n");
}

TEST_F(FakeVmTest, ABootFindsWhatWasSyncedToTheDisk) {
  EXPECT_EQ(guest_.Run("echo kept > /synced; touch /run/volatile"), "[0]");
  agent::Request sync;
  sync.mutable_sync();
  ASSERT_OK(guest_.Ask(sync));
  EXPECT_EQ(guest_.Run("touch /unsynced"), "[0]");
  EXPECT_EQ(Driver(Boot(), "cold").Run("cat /synced; test -e /run/volatile || test -e /unsynced"),
            "kept\n[1]");
}

TEST_F(FakeVmTest, AHeldOrFrozenCommandDoesNothingUntilItIsReleased) {
  vmm_.Hold("touch /f");
  vmm::AgentCall call = guest_.StartScript("touch /f");
  ASSERT_TRUE(vmm_.WaitForRuns("touch /f", 1, After(10s)));
  EXPECT_EQ(guest_.Run("sleep 0.02; test -e /f"), "[1]");

  agent::Request request;
  request.mutable_freeze();
  vmm::AgentCall freeze = guest_.Start(request);
  ASSERT_OK(freeze.Receive(After(10s)));
  vmm_.Release("touch /f");
  EXPECT_NE(call.Receive(After(10s)).value().pid(), 0);
  EXPECT_TRUE(absl::IsDeadlineExceeded(call.Receive(After(20ms)).status()));
  freeze.Close();
  EXPECT_EQ(Driver::Finish(std::move(call)), "[0]");
  EXPECT_EQ(vmm_.Runs("touch /f"), 1);
}

TEST_F(FakeVmTest, ASignalEndsACommand) {
  vmm::AgentCall call = guest_.StartScript("sleep 600");
  agent::Request request;
  request.mutable_signal()->set_command_id("kept");
  request.mutable_signal()->set_signal(SIGTERM);
  ASSERT_OK(guest_.Ask(request));
  EXPECT_EQ(Driver::Finish(std::move(call)), "[143]");
  EXPECT_EQ(ReasonOf(guest_.Ask(request)), v1::COMMAND_NOT_FOUND);
}

TEST_F(FakeVmTest, HangsCrashesAndFailsWhenTold) {
  ASSERT_TRUE(vmm_.SetAgentDelay("first", FakeVmm::kHang));
  agent::Request ping;
  ping.mutable_ping();
  vmm::AgentCall call = guest_.Start(ping);
  EXPECT_TRUE(absl::IsDeadlineExceeded(call.Receive(After(20ms)).status()));
  ASSERT_TRUE(vmm_.SetAgentDelay("first", 0s));
  EXPECT_OK(call.Receive(After(10s)));

  Bytes memory;
  vmm_.FailNext(Operation::kCapture);
  EXPECT_TRUE(FailsWith(guest_.Capture(memory), "a scripted failure"));
  EXPECT_OK(guest_.Capture(memory));
  EXPECT_EQ(vmm_.Count(Operation::kCapture), 2);
  vmm_.SetHook([](Operation) { return absl::InternalError("the hook"); });
  EXPECT_TRUE(FailsWith(Boot(), "the hook"));

  EXPECT_EQ(vmm_.LiveVms(), 1);
  vmm::AgentCall sleeper = guest_.StartScript("sleep 600");
  ASSERT_OK(sleeper.Receive(After(10s)));
  ASSERT_TRUE(vmm_.Crash("first"));
  EXPECT_OK(guest_.vm->WaitForEnd(Clock::now()));
  EXPECT_TRUE(FailsWith(sleeper.Receive(After(10s)), "lost"));
  EXPECT_EQ(vmm_.LiveVms(), 0);
  EXPECT_FALSE(vmm_.Crash("first"));
}

}  // namespace
}  // namespace snapvm::fake
