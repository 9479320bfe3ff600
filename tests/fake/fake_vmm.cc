#include "tests/fake/fake_vmm.h"

#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "proto/errors.h"
#include "tests/fake/agent.h"
#include "tests/fake/files.h"

namespace snapvm::fake {

// What the test has scripted, and what it can count. Its mutex is taken after an agent's.
class FakeVmm::Shared final : public Observer {
 public:
  Status Begin(Operation operation) {
    MutexLock lock(mutex);
    ++counts[operation];
    if (std::deque<Status>& errors = failures[operation]; !errors.empty()) {
      Status error = std::move(errors.front());
      errors.pop_front();
      return error;
    }
    const std::function<Status(Operation)> copy = hook;
    lock.unlock();
    return copy ? copy(operation) : OkStatus();
  }

  // Oldest first.
  std::vector<std::shared_ptr<Agent>> LiveAgents(std::optional<std::string_view> name = {}) {
    MutexLock lock(mutex);
    std::vector<std::shared_ptr<Agent>> live = agents;
    lock.unlock();
    std::erase_if(live, [&](const std::shared_ptr<Agent>& agent) {
      return !agent->IsLive() || (name && !agent->IsNamed(*name));
    });
    return live;
  }

  void OnRun(const std::string& command) override {
    const MutexLock lock(mutex);
    ++runs[command];
    ran.notify_all();
  }

  bool IsHeld(const std::string& command) override {
    const MutexLock lock(mutex);
    return held.contains(command);
  }

  Mutex mutex;
  std::condition_variable ran;
  std::vector<std::shared_ptr<Agent>> agents ABSL_GUARDED_BY(mutex);
  std::map<Operation, std::deque<Status>> failures ABSL_GUARDED_BY(mutex);
  std::map<Operation, int> counts ABSL_GUARDED_BY(mutex);
  std::function<Status(Operation)> hook ABSL_GUARDED_BY(mutex);
  std::set<std::string> held ABSL_GUARDED_BY(mutex);
  std::map<std::string, int> runs ABSL_GUARDED_BY(mutex);
};

// Its memory begins with the serialised state, and its device state is the size of that.
class FakeVmm::FakeVm final : public vmm::Vm {
 public:
  static StatusOr<std::unique_ptr<vmm::Vm>> Start(Shared& shared, const v1::Machine& machine,
                                                  std::shared_ptr<vmm::Disk> disk, State state,
                                                  std::string memory) {
    ASSIGN_OR_RETURN(SocketPair port, MakeSocketPair(SOCK_STREAM));
    ASSIGN_OR_RETURN(SocketPair network, MakeSocketPair(SOCK_SEQPACKET));
    std::unique_ptr<FakeVm> vm(new FakeVm(shared, machine.memory_bytes()));
    vm->agent_ = std::make_shared<Agent>(std::move(state), std::move(port.theirs), std::move(disk),
                                         machine.disk_bytes(), shared);
    vm->port_ = std::move(port.ours);
    vm->network_ = std::move(network);
    vm->memory_ = std::move(memory);
    const MutexLock lock(shared.mutex);
    shared.agents.push_back(vm->agent_);
    return vm;
  }

  ~FakeVm() override {
    agent_->Shutdown();
    const MutexLock lock(shared_.mutex);
    std::erase(shared_.agents, agent_);
  }

  Status AnnounceDiskSize() override { return OkStatus(); }

  StatusOr<std::string> Capture(const vmm::PageSink& sink,
                                const std::function<void()>& while_stopped) override {
    RETURN_IF_ERROR(shared_.Begin(Operation::kCapture));
    std::string devices;
    RETURN_IF_ERROR(agent_->WhileStopped([&](std::string state) {
      devices = Cat(state.size());
      RETURN_IF_ERROR(PassChangedPages(std::move(state), sink));
      while_stopped();
      return OkStatus();
    }));
    return devices;
  }

  Fd TakeAgentSocket() override { return std::move(port_); }
  Fd TakeNetworkSocket() override { return std::move(network_.ours); }
  Status Precopy(const vmm::PageSink&) override { return OkStatus(); }
  void Kill() override { agent_->End("the VM was killed"); }
  StatusOr<std::string> WaitForEnd(Deadline until) override { return agent_->WaitForEnd(until); }
  int pid() const override { return 0; }
  Extent memory_mapping() const override { return {}; }

 private:
  FakeVm(Shared& shared, uint64_t memory_bytes) : shared_(shared), memory_bytes_(memory_bytes) {}

  // Pages that the state has left are cleared, so all memory beyond it is zeros.
  Status PassChangedPages(std::string memory, const vmm::PageSink& sink) {
    if (memory.size() > memory_bytes_) return Unsupported("more state than it has memory");
    const size_t size = std::max(memory.size(), memory_.size());
    memory.resize(size + -size % kPageSize);
    memory_.resize(memory.size());
    for (size_t at = 0; at < memory.size(); at += kPageSize) {
      const std::string_view page = std::string_view(memory).substr(at, kPageSize);
      if (memory_.compare(at, kPageSize, page) == 0) continue;
      RETURN_IF_ERROR(sink(at, page));
      memory_.replace(at, kPageSize, page);
    }
    return OkStatus();
  }

  Shared& shared_;
  const uint64_t memory_bytes_;
  std::shared_ptr<Agent> agent_;
  Fd port_;
  SocketPair network_;
  std::string memory_;  // As the daemon has it.
};

FakeVmm::FakeVmm(v1::Accelerator accelerator) : shared_(std::make_unique<Shared>()) {
  platform_.set_accelerator(accelerator);
  platform_.set_vmm("fake");
  platform_.set_vmm_version("1");
  platform_.set_cpu_model("none");
  platform_.set_device_layout(1);
}

FakeVmm::~FakeVmm() {
  const MutexLock lock(shared_->mutex);
  SNAPVM_CHECK(shared_->agents.empty());
}

StatusOr<std::unique_ptr<vmm::Vm>> FakeVmm::Boot(const vmm::BootSpec& spec) {
  RETURN_IF_ERROR(shared_->Begin(Operation::kBoot));
  State state;
  ASSIGN_OR_RETURN(state.files, LoadFiles(*spec.disk, spec.machine.disk_bytes()));
  return FakeVm::Start(*shared_, spec.machine, spec.disk, std::move(state), "");
}

StatusOr<std::unique_ptr<vmm::Vm>> FakeVmm::Restore(const vmm::RestoreSpec& spec) {
  RETURN_IF_ERROR(shared_->Begin(Operation::kRestore));
  uint64_t size = 0;
  if (spec.platform.vmm() != platform_.vmm() || !absl::SimpleAtoi(spec.devices, &size)) {
    return Error(
        v1::SNAPSHOT_INCOMPATIBLE,
        Cat("the snapshot was taken by ", Quoted(spec.platform.vmm()), ", and not by a fake"));
  }
  std::string memory(size + -size % kPageSize, '\0');
  RETURN_IF_ERROR(spec.memory->Read(0, memory));
  State state;
  RETURN_IF_ERROR(Parse(std::string_view(memory).substr(0, size), state));
  // It has no name until it is activated.
  state.host_name = state.session_id = "";
  return FakeVm::Start(*shared_, spec.machine, spec.disk, std::move(state), std::move(memory));
}

void FakeVmm::FailNext(Operation operation, Status error) {
  SNAPVM_CHECK(!error.ok());
  const MutexLock lock(shared_->mutex);
  shared_->failures[operation].push_back(std::move(error));
}

void FakeVmm::SetHook(std::function<Status(Operation)> hook) {
  const MutexLock lock(shared_->mutex);
  shared_->hook = std::move(hook);
}

bool FakeVmm::Crash(std::string_view guest) {
  const auto agents = shared_->LiveAgents(guest);
  for (const auto& agent : agents) agent->End("the guest's kernel panicked");
  return !agents.empty();
}

bool FakeVmm::SetAgentDelay(std::string_view guest, Duration delay) {
  const auto agents = shared_->LiveAgents(guest);
  for (const auto& agent : agents) agent->SetDelay(delay);
  return !agents.empty();
}

void FakeVmm::Hold(const std::string& command) {
  const MutexLock lock(shared_->mutex);
  shared_->held.insert(command);
}

void FakeVmm::Release(const std::string& command) {
  MutexLock lock(shared_->mutex);
  shared_->held.erase(command);
  lock.unlock();
  for (const auto& agent : shared_->LiveAgents()) agent->Wake();
}

int FakeVmm::Runs(const std::string& command) const {
  const MutexLock lock(shared_->mutex);
  return shared_->runs[command];
}

bool FakeVmm::WaitForRuns(const std::string& command, int count, Deadline deadline) const {
  MutexLock lock(shared_->mutex);
  while (shared_->runs[command] < count) {
    if (Clock::now() >= deadline) return false;
    shared_->ran.wait_until(lock, deadline);
  }
  return true;
}

int FakeVmm::Count(Operation operation) const {
  const MutexLock lock(shared_->mutex);
  return shared_->counts[operation];
}

int FakeVmm::LiveVms() const { return static_cast<int>(shared_->LiveAgents().size()); }

std::optional<std::string> FakeVmm::ReadGuestFile(std::string_view guest,
                                                  const std::string& path) const {
  const auto agents = shared_->LiveAgents(guest);
  return agents.empty() ? std::nullopt : agents.back()->ReadFile(path);
}

}  // namespace snapvm::fake
