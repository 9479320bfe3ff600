#include "vmm/guest/program.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "vmm/guest/launch.h"
#include "vmm/guest/terminal.h"

namespace snapvm::guest {
namespace {

// The ends that are not the job's to read.
struct Stdio {
  std::shared_ptr<Fd> input;
  std::vector<Fd> theirs;
};

StatusOr<Stdio> ConnectPipes(Job& job, bool open_input, Launch& launch) {
  Stdio stdio;
  launch.stdio[STDIN_FILENO] = job.context().null_device.get();
  if (open_input) {
    ASSIGN_OR_RETURN(Pipe pipe, MakePipeFor(launch.user, Direction::kFromAgent));
    stdio.input = std::make_shared<Fd>(std::move(pipe.write));
    launch.stdio[STDIN_FILENO] = stdio.theirs.emplace_back(std::move(pipe.read)).get();
  }
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    ASSIGN_OR_RETURN(Pipe pipe, MakePipeFor(launch.user, Direction::kToAgent));
    job.AddOutput(std::move(pipe.read),
                  fd == STDOUT_FILENO ? api::Output::STDOUT : api::Output::STDERR);
    launch.stdio[fd] = stdio.theirs.emplace_back(std::move(pipe.write)).get();
  }
  return stdio;
}

StatusOr<Stdio> ConnectTerminal(Job& job, const api::TerminalSize& size, Launch& launch) {
  ASSIGN_OR_RETURN(Terminal terminal, OpenTerminal(job, size, launch.user));
  Stdio stdio{.input = std::move(terminal.input)};
  launch.stdio.fill(stdio.theirs.emplace_back(std::move(terminal.slave)).get());
  return stdio;
}

StatusOr<api::Exit> StartAndWatch(Job& job, api::CommandSpec spec,
                                  const api::ImageConfig& defaults) {
  if (spec.argv().empty()) return absl::InvalidArgumentError("the command names no program");
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch(spec, defaults));
  launch.argv.reserve(spec.argv_size());
  for (std::string& argument : *spec.mutable_argv()) launch.argv.push_back(std::move(argument));
  launch.programs = ProgramPaths(launch, launch.argv[0]);
  ASSIGN_OR_RETURN(Stdio stdio, launch.terminal ? ConnectTerminal(job, spec.terminal(), launch)
                                                : ConnectPipes(job, spec.open_input(), launch));
  ASSIGN_OR_RETURN(const std::unique_ptr<Cgroup> cgroup, job.context().workload.MakeCgroup());
  launch.cgroup = cgroup->fd();

  LaunchFailure failure;
  const std::shared_ptr<const Process> process = job.context().reaper.Spawn(launch, failure);
  if (!process) {
    if (failure.stage == LaunchFailure::Stage::kCreate) cgroup->MarkNotReusable();
    return ExitFor(launch, failure);
  }
  if (!launch.terminal) stdio.theirs.clear();
  job.command().Started({.pid = process->pid(),
                         .cgroup = cgroup.get(),
                         .input = std::move(stdio.input),
                         .terminal = launch.terminal});
  job.Begin(spec);
  // Together these may hold megabytes.
  launch = {};
  api::CommandSpec().Swap(&spec);

  const bool in_time = job.Await({process->ended_fd()});
  // Root can move a process out of its cgroup.
  if (!process->wait_status()) kill(process->pid(), SIGKILL);
  return job.EndCommand(in_time ? process->wait_status() : std::nullopt, *cgroup);
}

}  // namespace

api::Exit RunProgram(Job& job, api::CommandSpec spec, const api::ImageConfig& defaults) {
  StatusOr<api::Exit> exit = StartAndWatch(job, std::move(spec), defaults);
  return exit.ok() ? *std::move(exit) : NotStarted(exit.status());
}

StatusOr<Pipe> MakePipeFor(const User& user, Direction direction) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  const int ours = (direction == Direction::kToAgent ? pipe.read : pipe.write).get();
  if (fcntl(ours, F_SETFL, O_NONBLOCK) != 0 ||
      (user.uid != 0 && fchown(ours, user.uid, user.gid) != 0)) {
    return ErrnoError("cannot set up a pipe");
  }
  return pipe;
}

}  // namespace snapvm::guest
