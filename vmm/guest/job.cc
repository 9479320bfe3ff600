#include "vmm/guest/job.h"

#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "proto/times.h"
#include "vmm/guest/root_disk.h"

namespace snapvm::guest {
namespace {

// A killed process may be stuck in the kernel for good.
constexpr std::chrono::seconds kKillTimeout{10};

// More than a terminal can hold. Unlike a pipe, it does not say how much it has in all.
constexpr size_t kTerminalBytes = 128 * kKiB;

void Poll(std::vector<pollfd>& entries, Deadline deadline) {
  const int64_t left_ns = std::max<int64_t>(0, Duration(deadline - Clock::now()).count());
  const timespec timeout{left_ns / 1'000'000'000, left_ns % 1'000'000'000};
  ppoll(entries.data(), entries.size(), deadline == kNoDeadline ? nullptr : &timeout, nullptr);
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? Cat("signal ", signal) : Cat("SIG", name);
}

void AddShortage(api::Exit& exit, api::Exit::Shortage shortage, std::string_view clause) {
  exit.add_shortages(shortage);
  Explain(exit, clause);
}

}  // namespace

void Explain(api::Exit& exit, std::string_view clause) {
  exit.set_detail(Cat(exit.detail(), exit.detail().empty() ? "" : "; ", clause));
}

void Job::AddOutput(Fd source, api::Output::Stream stream, bool terminal) {
  sources_.push_back({std::move(source), stream, terminal});
}

void Job::Begin(const api::CommandSpec& spec) {
  timeout_ = FromProto(spec.timeout());
  if (timeout_ > Duration::zero()) deadline_ = std::min(After(timeout_), kNoDeadline);
  // This thread then lets a command that prints line by line finish its time slice, and reads many
  // lines at once. Its priority stays.
  const sched_param parameters{};
  sched_setscheduler(0, SCHED_BATCH, &parameters);
}

size_t Job::Read(Source& source, size_t max_bytes, bool keep) {
  char buffer[OutputLog::kMaxChunkBytes];
  const ssize_t got = read(source.fd.get(), buffer, std::min(max_bytes, sizeof buffer));
  if (got > 0 && keep) command_->output().Append(source.stream, {buffer, static_cast<size_t>(got)});
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) source.fd.Reset();
  return std::max<ssize_t>(got, 0);
}

bool Job::Await(std::initializer_list<int> fds, Deadline until) {
  OutputLog& log = command_->output();
  std::vector<pollfd> entries;
  // A descriptor that is always readable must not put the timeout off.
  if (Clock::now() >= deadline_) return false;
  while (true) {
    const size_t room = log.FreeBytes();
    entries.clear();
    for (const Source& source : sources_)
      entries.push_back({room > 0 ? source.fd.get() : -1, POLLIN});
    for (const int fd : fds) entries.push_back({fd, POLLIN});
    if (room == 0) entries.push_back({log.space_available().fd(), POLLIN});
    Poll(entries, std::min(until, deadline_));
    if (room == 0) log.space_available().Clear();
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (entries[i].revents != 0) Read(sources_[i], room, true);
    }
    for (size_t i = 0; i < fds.size(); ++i) {
      if (entries[sources_.size() + i].revents != 0) return true;
    }
    const Deadline now = Clock::now();
    if (now >= std::min(until, deadline_)) return now < deadline_;
  }
}

api::Exit Job::EndCommand(std::optional<int> wait_status, Cgroup& cgroup) {
  command_->Ended();
  api::Exit exit;
  bool all_gone = true;
  if (!wait_status || command_->killed()) {
    // Some kernels go on killing whatever is started in a cgroup that was killed once.
    cgroup.MarkNotReusable();
    cgroup.Kill();
    all_gone = cgroup.AwaitEmpty(After(kKillTimeout));
  }
  const Cgroup::Shortages shortages = cgroup.TakeShortages();
  const Cgroup::Usage usage = cgroup.TakeUsage();
  *exit.mutable_cpu_time() = ToProto(usage.cpu_time);
  exit.set_peak_memory_bytes(usage.peak_memory_bytes);
  if (!wait_status) {
    exit.set_cause(api::Exit::TIMED_OUT);
    exit.set_status(124);
    exit.set_signal(SIGKILL);
    Explain(exit, "the command timed out after " + FormatDuration(timeout_));
  } else if (WIFSIGNALED(*wait_status)) {
    exit.set_cause(api::Exit::SIGNALED);
    exit.set_signal(WTERMSIG(*wait_status));
    exit.set_status(128 + exit.signal());
  } else {
    exit.set_cause(api::Exit::EXITED);
    exit.set_status(WEXITSTATUS(*wait_status));
  }
  // A shell passes on the death of its last child as this status, too.
  if (shortages.memory && exit.status() == 128 + SIGKILL && !command_->killed()) {
    exit.set_cause(api::Exit::OUT_OF_MEMORY);
    exit.set_signal(SIGKILL);
  }
  if (exit.cause() == api::Exit::SIGNALED) {
    Explain(exit, "the command was killed by " + SignalName(exit.signal()));
  }
  if (!all_gone) Explain(exit, "some of its processes are stuck in the guest's kernel");

  const Workload::Limits& limits = context_.workload.command_limits();
  if (shortages.memory) {
    AddShortage(exit, api::Exit::MEMORY,
                Cat("the guest ran out of memory, and killed ",
                    exit.cause() == api::Exit::OUT_OF_MEMORY ? "the command"
                                                             : "some of the command's processes",
                    " (a command can use up to ", limits.memory_bytes / kMiB, " MiB here)"));
  }
  if (shortages.processes) {
    AddShortage(exit, api::Exit::PROCESSES,
                Cat("the guest ran out of processes (a command can have up to ", limits.processes,
                    " processes and threads here)"));
  }
  if (RootDiskIsFull()) AddShortage(exit, api::Exit::DISK, "the guest's disk is full");
  return exit;
}

void Job::EndOutput() {
  if (std::exchange(output_ended_, true)) return;
  // Only what is there now, since a background process may never stop printing.
  for (Source& source : sources_) {
    int left = source.terminal ? kTerminalBytes : 0;
    if (!source.terminal && source.fd.valid()) ioctl(source.fd.get(), FIONREAD, &left);
    for (size_t got = 1; left > 0 && got > 0; left -= static_cast<int>(got)) {
      got = Read(source, left, true);
    }
  }
}

void Job::Finish(api::Exit exit) {
  command_->Ended();
  EndOutput();
  command_->output().End(std::move(exit));
  command_.reset();
  DiscardUntilClosed();
}

void Job::DiscardUntilClosed() {
  std::vector<pollfd> entries;
  while (true) {
    std::erase_if(sources_, [](const Source& source) { return !source.fd.valid(); });
    if (sources_.empty()) return context_.workload.RemoveEmptyCgroups();
    entries.clear();
    for (const Source& source : sources_) entries.push_back({source.fd.get(), POLLIN});
    Poll(entries, kNoDeadline);
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (entries[i].revents != 0) Read(sources_[i], OutputLog::kMaxChunkBytes, false);
    }
  }
}

}  // namespace snapvm::guest
