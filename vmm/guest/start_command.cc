#include "vmm/guest/start_command.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/launch.h"
#include "vmm/guest/program.h"

namespace snapvm::guest {
namespace {

using namespace std::chrono_literals;

constexpr char kStartLog[] = "/run/snapvm/start.log";
constexpr char kReadyLog[] = "/run/snapvm/ready.log";
constexpr size_t kMaxLogBytes = 256 * kKiB;

// With no check, a start command is taken to be ready once it uses less CPU time than this in a
// second, or after the longest wait.
constexpr auto kQuietCpuTime = 20ms;
constexpr auto kMaxUncheckedWait = 30s;

// A full log becomes PATH.1. Nothing holds the writer up.
void CopyToLog(int pipe, const std::string& path, uid_t owner) {
  Fd log;
  char buffer[4096];
  for (size_t size = 0;;) {
    const size_t got = ReadSome(pipe, buffer).value_or(0);
    if (got == 0) return;
    if (!log.valid() || size > kMaxLogBytes) {
      (void)std::rename(path.c_str(), (path + ".1").c_str());
      log = OpenFile(path, O_WRONLY | O_CREAT | O_EXCL).value_or(Fd());
      if (fchown(log.get(), owner, -1) != 0) log.Reset();
      size = 0;
    }
    WriteAllAt(log.get(), {buffer, got}, size).IgnoreError();
    size += got;
  }
}

std::string EndOfLog(const char* path, std::string_view title) {
  constexpr size_t kShownBytes = 350;
  const std::string log(absl::StripAsciiWhitespace(ReadRegularFile(path, 2 * kMaxLogBytes)));
  if (log.empty()) return "";
  return Cat("; ", title, " printed: ", log.substr(log.size() - std::min(log.size(), kShownBytes)));
}

struct LoggedProcess {
  std::unique_ptr<Cgroup> cgroup;
  std::shared_ptr<const Process> process;

  // As a shell would report it.
  std::optional<int> AwaitExit(Deadline deadline) const {
    if (!WaitFor(process->ended_fd(), POLLIN, deadline).ok()) return std::nullopt;
    const int status = process->wait_status().value_or(0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
};

StatusOr<LoggedProcess> SpawnLogged(JobContext& context, const api::ImageConfig& defaults,
                                    const google::protobuf::RepeatedPtrField<std::string>& argv,
                                    const char* log) {
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch({}, defaults));
  launch.argv.assign(argv.begin(), argv.end());
  launch.programs = ProgramPaths(launch, launch.argv[0]);
  ASSIGN_OR_RETURN(Pipe pipe, MakePipeFor(launch.user, Direction::kToAgent));
  launch.stdio = {context.null_device.get(), pipe.write.get(), pipe.write.get()};
  RETURN_IF_ERROR(StartThread([output = std::make_shared<Fd>(std::move(pipe.read)), log,
                               uid = launch.user.uid] { CopyToLog(output->get(), log, uid); }));
  LoggedProcess started;
  ASSIGN_OR_RETURN(started.cgroup, context.workload.MakeCgroup());
  started.cgroup->MarkNotReusable();
  launch.cgroup = started.cgroup->fd();
  LaunchFailure failure;
  started.process = context.reaper.Spawn(launch, failure);
  if (started.process) return started;
  return absl::FailedPreconditionError(ExitFor(launch, failure).detail());
}

Status CheckNotFailed(const std::optional<LoggedProcess>& start) {
  const int status = start ? start->AwaitExit(Clock::now()).value_or(0) : 0;
  if (status == 0) return OkStatus();
  std::this_thread::sleep_for(200ms);  // For its last words to reach the log.
  return absl::FailedPreconditionError(
      Cat("the start command exited with ", status, EndOfLog(kStartLog, "it")));
}

}  // namespace

Status RunStartCommand(JobContext& context, const api::ImageConfig& defaults, Duration timeout,
                       Call& call) {
  const Deadline deadline = After(timeout);
  std::optional<LoggedProcess> start;
  if (!defaults.start_command().empty()) {
    auto spawned = SpawnLogged(context, defaults, defaults.start_command(), kStartLog);
    RETURN_IF_ERROR(Annotate(spawned.status(), "the start command"));
    start = *std::move(spawned);
  }
  if (defaults.ready_command().empty()) {
    const Deadline limit = std::min(deadline, After(kMaxUncheckedWait));
    while (start && !start->AwaitExit(After(1s)) && Clock::now() < limit) {
      if (start->cgroup->TakeUsage().cpu_time < kQuietCpuTime) break;
    }
    return CheckNotFailed(start);
  }

  for (Duration pause = 50ms;; pause = std::min<Duration>(2 * pause, 1s)) {
    const auto check = SpawnLogged(context, defaults, defaults.ready_command(), kReadyLog);
    RETURN_IF_ERROR(Annotate(check.status(), "the readiness check"));
    const std::optional<int> status = check->AwaitExit(deadline);
    RETURN_IF_ERROR(CheckNotFailed(start));
    if (status == 0) return OkStatus();
    check->cgroup->Kill();
    std::this_thread::sleep_for(pause);
    if (Clock::now() < deadline && !call.Abandoned()) continue;
    return absl::DeadlineExceededError(Cat("the readiness check did not succeed in ",
                                           FormatDuration(timeout), EndOfLog(kReadyLog, "it"),
                                           EndOfLog(kStartLog, "the start command")));
  }
}

}  // namespace snapvm::guest
