#include "vmm/guest/workload.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

using namespace std::chrono_literals;

constexpr char kControllers[] = "+cpu +memory +pids";
constexpr auto kFreezeTimeout = 50ms;

// Making a cgroup costs the kernel more than running a small command, and dirties more pages.
constexpr size_t kMaxSpares = 2;

// Before Linux 6.12 a cgroup's peak cannot be reset, so one that has passed this is not used again.
constexpr uint64_t kMaxReusedPeakBytes = 8 * kMiB;

// Beyond the workload's reach: for the agent's threads, its buffers, and the kernel's own growth.
constexpr uint64_t kAgentMemoryBytes = 8 * kMiB;
constexpr uint64_t kAgentThreads = 4096;

// Beyond the workload's reach until a command needs it, to start beside those that have taken all.
constexpr uint64_t kNextCommandMemoryBytes = 4 * kMiB;

// What a small process costs in stacks and page tables. With no more processes than memory has room
// for, a fork bomb meets refused forks and not the OOM killer.
constexpr uint64_t kProcessBytes = 128 * kKiB;
constexpr uint64_t kMaxProcesses = 24 * 1024;

// The kernel reports a change in cgroup.events at most every 10 ms, so asking again is quicker.
template <typename Predicate>
bool PollUntil(Deadline deadline, Predicate done) {
  for (Duration pause = 200us; !done(); pause = std::min<Duration>(2 * pause, 20ms)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

bool IsPopulated(int directory) {
  return NumberAfter(ReadSetting(directory, "cgroup.events"), "populated") != 0;
}

std::vector<pid_t> ReadPids(int directory, const std::string& name) {
  std::vector<pid_t> pids;
  const std::string listing = ReadSetting(directory, name.c_str());
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    if (pid_t pid = 0; absl::SimpleAtoi(line, &pid) && pid > 0) pids.push_back(pid);
  }
  return pids;
}

StatusOr<Fd> MakeDirectory(int parent, const std::string& name) {
  if (mkdirat(parent, name.c_str(), 0755) != 0) return ErrnoError("make a cgroup");
  Fd directory(openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return ErrnoError("open a cgroup");
  return directory;
}

Status SetLimits(int directory, const Workload::Limits& limits) {
  RETURN_IF_ERROR(WriteSetting(directory, "memory.max", Cat(limits.memory_bytes)));
  return WriteSetting(directory, "pids.max", Cat(limits.processes));
}

// Has /sys/fs/cgroup show `workload` as the root, to this process and all that it starts. So the
// cgroups that a container engine or systemd makes are frozen and limited with the rest.
Status MakeCgroupNamespace(int root, int workload) {
  constexpr char kPath[] = "/sys/fs/cgroup";
  RETURN_IF_ERROR(WriteSetting(workload, "cgroup.procs", "0"));
  if (unshare(CLONE_NEWCGROUP) != 0 || umount2(kPath, MNT_DETACH) != 0 ||
      mount("cgroup2", kPath, "cgroup2", MS_NOSUID | MS_NODEV, nullptr) != 0) {
    return ErrnoError("make a cgroup namespace");
  }
  return WriteSetting(root, "cgroup.procs", "0");
}

}  // namespace

Cgroup::~Cgroup() {
  const bool empty_and_reusable = reusable() && !IsPopulated(fd());
  workload_.Retire({name_, std::move(directory_), cpu_time_}, empty_and_reusable);
}

Cgroup::Usage Cgroup::TakeUsage() {
  const Duration total =
      std::chrono::microseconds(NumberAfter(ReadSetting(fd(), "cpu.stat"), "usage_usec"));
  const Usage usage{.cpu_time = total - std::exchange(cpu_time_, total),
                    .peak_memory_bytes = NumberAfter(ReadSetting(fd(), "memory.peak"), "")};
  if (usage.peak_memory_bytes > kMaxReusedPeakBytes) MarkNotReusable();
  return usage;
}

Status Cgroup::Adopt(pid_t pid) const { return WriteSetting(fd(), "cgroup.procs", Cat(pid)); }

std::vector<pid_t> Cgroup::Processes() const { return ReadPids(fd(), "cgroup.procs"); }

void Cgroup::Kill() const {
  if (const Status killed = WriteSetting(fd(), "cgroup.kill", "1"); !killed.ok()) Warn(killed);
}

bool Cgroup::AwaitEmpty(Deadline deadline) const {
  return PollUntil(deadline, [&] { return !IsPopulated(fd()); });
}

Cgroup::Shortages Cgroup::TakeShortages() {
  const uint64_t oom_kills = NumberAfter(ReadSetting(fd(), "memory.events"), "oom_kill");
  const uint64_t refused_forks = NumberAfter(ReadSetting(fd(), "pids.events"), "max");
  const Shortages shortages{
      .memory = workload_.TakeKilledForMemory(name_) || oom_kills > oom_kills_,
      .processes = refused_forks > refused_forks_};
  oom_kills_ = oom_kills;
  refused_forks_ = refused_forks;
  // The counts cannot be reset, and memory that files in a tmpfs hold stays on the cgroup's bill.
  if (shortages.memory || shortages.processes) MarkNotReusable();
  return shortages;
}

StatusOr<std::unique_ptr<Workload>> Workload::Create() {
  ASSIGN_OR_RETURN(const Fd root, OpenFile("/sys/fs/cgroup", O_RDONLY | O_DIRECTORY));
  RETURN_IF_ERROR(Annotate(WriteSetting(root.get(), "cgroup.subtree_control", kControllers),
                           "the kernel needs the cpu, memory and pids controllers of cgroup v2"));
  ASSIGN_OR_RETURN(Fd directory, MakeDirectory(root.get(), "workload"));
  if (faccessat(directory.get(), "cgroup.kill", F_OK, 0) != 0) {
    return absl::FailedPreconditionError("the kernel has no cgroup.kill; use Linux 5.14 or later");
  }
  // For containers, if the kernel has them.
  for (const char* controller : {"+cpuset", "+io"}) {
    WriteSetting(root.get(), "cgroup.subtree_control", controller).IgnoreError();
  }
  RETURN_IF_ERROR(MakeCgroupNamespace(root.get(), directory.get()));
  const uint64_t available =
      NumberAfter(ReadSetting(AT_FDCWD, "/proc/meminfo"), "MemAvailable") * kKiB;
  if (available < kAgentMemoryBytes + 3 * kNextCommandMemoryBytes) {
    return absl::ResourceExhaustedError(
        Cat("the kernel leaves only ", FormatSize(available), " of memory; give the guest more"));
  }
  Limits all{.memory_bytes = available - available / 64 - kAgentMemoryBytes};
  all.processes = std::min(all.memory_bytes / kProcessBytes, kMaxProcesses);
  all.memory_bytes -= kNextCommandMemoryBytes;
  RETURN_IF_ERROR(SetLimits(directory.get(), all));
  RETURN_IF_ERROR(WriteSetting(directory.get(), "cgroup.subtree_control", kControllers));
  RETURN_IF_ERROR(
      WriteSetting(AT_FDCWD, "/proc/sys/kernel/threads-max", Cat(kMaxProcesses + kAgentThreads)));
  return std::make_unique<Workload>(std::move(directory),
                                    Limits{all.memory_bytes, all.processes / 4 * 3});
}

Workload::Workload(Fd directory, Limits command_limits)
    : directory_(std::move(directory)),
      events_(openat(directory_.get(), "cgroup.events", O_RDONLY | O_CLOEXEC)),
      freeze_(openat(directory_.get(), "cgroup.freeze", O_WRONLY | O_CLOEXEC)),
      command_limits_(command_limits) {}

void Workload::OpenReserveIfNeeded() {
  const uint64_t limit = command_limits_.memory_bytes;
  const uint64_t held = NumberAfter(ReadSetting(fd(), "memory.current"), "");
  bool needed = held + kNextCommandMemoryBytes > limit;
  if (needed) {
    const std::string statistics = ReadSetting(fd(), "memory.stat");
    const uint64_t cache =
        NumberAfter(statistics, "active_file") + NumberAfter(statistics, "inactive_file");
    needed = held + kNextCommandMemoryBytes > limit + cache;
  }
  if (needed != std::exchange(reserve_open_, needed)) {
    WriteSetting(fd(), "memory.max", Cat(limit + (needed ? kNextCommandMemoryBytes : 0)))
        .IgnoreError();
  }
}

StatusOr<std::unique_ptr<Cgroup>> Workload::MakeCgroup() {
  const MutexLock lock(cgroups_mutex_);
  OpenReserveIfNeeded();
  while (!spares_.empty()) {
    Spare spare = std::move(spares_.back());
    spares_.pop_back();
    // The workload may have changed its limits, or removed it.
    if (SetLimits(spare.directory.get(), command_limits_).ok()) {
      return std::make_unique<Cgroup>(*this, std::move(spare.name), std::move(spare.directory),
                                      spare.cpu_time);
    }
    retired_.push_back(std::move(spare.name));
  }
  std::string name = Cat("command-", ++last_cgroup_);
  ASSIGN_OR_RETURN(Fd directory, MakeDirectory(directory_.get(), name));
  killed_for_memory_[name] = false;
  if (Status limited = SetLimits(directory.get(), command_limits_); !limited.ok()) {
    retired_.push_back(std::move(name));
    return limited;
  }
  return std::make_unique<Cgroup>(*this, std::move(name), std::move(directory), Duration());
}

void Workload::Retire(Spare cgroup, bool reusable) {
  {
    const MutexLock lock(cgroups_mutex_);
    if (reusable && spares_.size() < kMaxSpares) {
      spares_.push_back(std::move(cgroup));
    } else {
      retired_.push_back(std::move(cgroup.name));
    }
  }
  RemoveEmptyCgroups();
}

void Workload::RemoveEmptyCgroups() {
  const MutexLock lock(cgroups_mutex_);
  std::erase_if(retired_,
                [&](const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(cgroups_mutex_) {
                  if (unlinkat(directory_.get(), name.c_str(), AT_REMOVEDIR) != 0 && errno == EBUSY)
                    return false;
                  killed_for_memory_.erase(name);
                  return true;
                });
}

std::vector<Workload::Member> Workload::Members() const {
  std::vector<Member> members;
  const std::string root = Cat("/proc/self/fd/", fd(), "/");
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(root, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().filename() != "cgroup.procs") continue;
    const std::string path = entry->path().string().substr(root.size());
    for (const pid_t pid : ReadPids(fd(), path)) {
      members.push_back({path.substr(0, path.find('/')), pid});
    }
  }
  return members;
}

void Workload::KillForMemory(const Member& member) {
  const MutexLock lock(cgroups_mutex_);
  const auto entry = killed_for_memory_.find(member.cgroup);
  if (kill(member.pid, SIGKILL) == 0 && entry != killed_for_memory_.end()) entry->second = true;
}

bool Workload::TakeKilledForMemory(const std::string& name) {
  const MutexLock lock(cgroups_mutex_);
  return std::exchange(killed_for_memory_[name], false);
}

uint64_t Workload::State(std::string_view key) const {
  char text[128];
  const ssize_t size = pread(events_.get(), text, sizeof text, 0);
  return size < 0 ? 0 : NumberAfter({text, static_cast<size_t>(size)}, key);
}

bool Workload::HasProcesses() const { return State("populated") != 0; }

Status Workload::SetFrozen(bool frozen) const {
  if (pwrite(freeze_.get(), frozen ? "1" : "0", 1, 0) == 1) return OkStatus();
  return ErrnoError(frozen ? "freeze the guest's processes" : "thaw the guest's processes");
}

StatusOr<uint64_t> Workload::Freeze() {
  const MutexLock lock(freezes_mutex_);
  RETURN_IF_ERROR(SetFrozen(true));
  freezes_.insert(++last_freeze_);
  return last_freeze_;
}

void Workload::AwaitFrozen() const {
  PollUntil(After(kFreezeTimeout), [&] { return State("frozen") != 0; });
}

Status Workload::Thaw(uint64_t freeze_id) {
  const MutexLock lock(freezes_mutex_);
  return freezes_.erase(freeze_id) > 0 && freezes_.empty() ? SetFrozen(false) : OkStatus();
}

Status Workload::ThawAll() {
  const MutexLock lock(freezes_mutex_);
  freezes_.clear();
  return SetFrozen(false);
}

}  // namespace snapvm::guest
