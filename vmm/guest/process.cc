#include "vmm/guest/process.h"

#include <linux/sched.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include "base/units.h"

namespace snapvm::guest {
namespace {

using Stage = LaunchFailure::Stage;

constexpr rlim_t kUsualStackBytes = 8 * kMiB;

// All that the child needs, made beforehand: it borrows the agent's memory, and must not allocate.
struct Plan {
  const Launch& launch;
  std::vector<char*> argv;
  std::vector<char*> environment;
  rlimit stack{};
  std::optional<LaunchFailure> failure;
};

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The kernel lets arguments and environment fill a quarter of the stack's limit.
rlimit StackFor(const Launch& launch) {
  rlim_t bytes = 64 * kKiB;
  for (const auto* strings : {&launch.argv, &launch.environment}) {
    for (const std::string& text : *strings) bytes += text.size() + 1 + sizeof(char*);
  }
  return {std::max(kUsualStackBytes, (4 * bytes / kMiB + 1) * kMiB), RLIM_INFINITY};
}

[[noreturn]] void Fail(Plan& plan, const LaunchFailure& failure) {
  plan.failure = failure;
  _exit(127);
}

bool SetUpProcess(const Plan& plan) {
  constexpr rlimit kUnlimited{RLIM_INFINITY, RLIM_INFINITY};
  for (int fd = 0; fd < 3; ++fd) {
    if (dup2(plan.launch.stdio[fd], fd) < 0) return false;
  }
  sigset_t none;
  sigemptyset(&none);
  // The cgroup limits processes, so the limit by user has no work to do.
  return setsid() >= 0 && (!plan.launch.terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0) &&
         setpriority(PRIO_PROCESS, 0, 0) == 0 && setrlimit(RLIMIT_NPROC, &kUnlimited) == 0 &&
         setrlimit(RLIMIT_STACK, &plan.stack) == 0 && sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

// The C library's wrappers would try to change every thread of the agent.
bool BecomeUser(const User& user) {
  return syscall(SYS_setgroups, user.groups.size(), user.groups.data()) == 0 &&
         syscall(SYS_setresgid, user.gid, user.gid, user.gid) == 0 &&
         syscall(SYS_setresuid, user.uid, user.uid, user.uid) == 0;
}

[[noreturn]] void RunChild(Plan& plan) {
  const Launch& launch = plan.launch;
  if (!SetUpProcess(plan)) Fail(plan, {Stage::kSetUp, errno});
  if (!BecomeUser(launch.user)) Fail(plan, {Stage::kUser, errno});
  if (std::none_of(launch.directories.begin(), launch.directories.end(),
                   [](const std::string& directory) { return chdir(directory.c_str()) == 0; })) {
    Fail(plan, {Stage::kDirectory, errno});
  }
  LaunchFailure failure{Stage::kFind, ENOENT};
  for (size_t i = 0; i < launch.programs.size(); ++i) {
    // execve alone cannot tell a missing program from a missing interpreter.
    if (access(launch.programs[i].c_str(), F_OK) != 0) {
      if (failure.stage == Stage::kFind) failure.error = errno;
      continue;
    }
    execve(launch.programs[i].c_str(), plan.argv.data(), plan.environment.data());
    if (failure.stage == Stage::kFind || errno != EACCES) failure = {Stage::kExecute, errno, i};
    if (errno != EACCES) break;
  }
  Fail(plan, failure);
}

// Like vfork, since a fork would leave every page of the agent to be copied and so stored again. It
// takes clone3 to start inside a cgroup, and the C library has no wrapper that switches stacks.
// Returns the negated errno on failure.
long CloneChild(Plan& plan, std::atomic<pid_t>& pid) {
  alignas(16) char stack[16 * 1024];
  clone_args arguments{};
  // The kernel stores the pid before the child can run, so the reaper always knows it.
  arguments.flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP | CLONE_PARENT_SETTID;
  arguments.parent_tid = reinterpret_cast<uintptr_t>(&pid);
  arguments.exit_signal = SIGCHLD;
  arguments.stack = reinterpret_cast<uintptr_t>(stack);
  arguments.stack_size = sizeof stack;
  arguments.cgroup = plan.launch.cgroup;
  long result = SYS_clone3;
  asm volatile(
      "syscall\n"
      "test %%rax, %%rax\n"
      "jnz 1f\n"
      "mov %[plan], %%rdi\n"
      "call *%[child]\n"
      "1:"
      : "+&a"(result)
      : "D"(&arguments), "S"(sizeof arguments), [child] "r"(&RunChild), [plan] "r"(&plan)
      : "rcx", "r11", "cc", "memory");
  return result;
}

}  // namespace

std::optional<int> Process::wait_status() const {
  const int status = wait_status_;
  return status < 0 ? std::nullopt : std::optional(status);
}

std::shared_ptr<const Process> Reaper::Spawn(const Launch& launch, LaunchFailure& failure) {
  Plan plan{launch, Pointers(launch.argv), Pointers(launch.environment), StackFor(launch)};
  const auto process = std::make_shared<Process>();
  if (!process->ended_.valid()) {
    failure = {Stage::kCreate, EMFILE};
    return nullptr;
  }
  {
    const MutexLock lock(mutex_);
    children_.push_back(process);
  }
  if (const long result = CloneChild(plan, process->pid_); result < 0) {
    const MutexLock lock(mutex_);
    std::erase(children_, process);
    plan.failure = {Stage::kCreate, static_cast<int>(-result)};
  } else if (plan.failure) {
    // Once it is gone, its cgroup is empty again.
    WaitFor(process->ended_fd(), POLLIN, kNoDeadline).IgnoreError();
  }
  if (!plan.failure) return process;
  failure = *plan.failure;
  return nullptr;
}

void Reaper::ReapForever() {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  while (true) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) {
      sigwaitinfo(&child_ended, nullptr);
      continue;
    }
    // A process that asked to be traced by its parent reports its stops here.
    if (WIFSTOPPED(status)) continue;
    const MutexLock lock(mutex_);
    std::erase_if(children_, [&](const std::shared_ptr<Process>& child) {
      if (child->pid_ != pid) return false;
      child->wait_status_ = status;
      child->ended_.Set();
      return true;
    });
  }
}

}  // namespace snapvm::guest
