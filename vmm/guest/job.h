// Running one command, from its start to the last output of what it left behind.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "vmm/guest/command.h"
#include "vmm/guest/process.h"
#include "vmm/guest/workload.h"

namespace snapvm::guest {

// What all jobs share. The descriptors are held because the workload may remove /dev.
struct JobContext {
  Workload& workload;
  Reaper& reaper;
  Fd null_device;
  Fd terminals;  // The directory /dev/pts.
};

// Watches over a command, on a thread of its own. A program (program.h) and a script in a
// persistent shell (shell.h) differ only in how they start, and in how their end is noticed.
class Job {
 public:
  Job(JobContext& context, std::shared_ptr<Command> command)
      : context_(context), command_(std::move(command)) {}

  JobContext& context() { return context_; }
  Command& command() { return *command_; }

  // Takes the reading end of a pipe, or the master of a terminal. It must be non-blocking.
  void AddOutput(Fd source, api::Output::Stream stream, bool terminal = false);

  // Call once the command's process exists. Its timeout counts from here.
  void Begin(const api::CommandSpec& spec);

  // Moves output to the command's log, as far as that has room, until one of `fds` is readable or
  // `until` has passed. False once the command's timeout has.
  bool Await(std::initializer_list<int> fds, Deadline until = kNoDeadline);

  // Ends the command, and says how it ended. `wait_status` is unset if it timed out, and then all
  // in `cgroup` is killed.
  api::Exit EndCommand(std::optional<int> wait_status, Cgroup& cgroup);

  // Hands the daemon the rest of the output, then `exit`. Goes on to discard the output of any
  // background processes, so that they neither block nor get SIGPIPE, and returns after the last.
  void Finish(api::Exit exit);

  // Takes what has been printed so far. Nothing later is the command's.
  void EndOutput();

 private:
  struct Source {
    Fd fd;
    api::Output::Stream stream;
    bool terminal;
  };

  // Returns how much it read. Closes the source at its end.
  size_t Read(Source& source, size_t max_bytes, bool keep);
  void DiscardUntilClosed();

  JobContext& context_;
  std::shared_ptr<Command> command_;
  std::vector<Source> sources_;
  bool output_ended_ = false;
  Duration timeout_{};
  Deadline deadline_ = kNoDeadline;
};

// Adds one more clause to `exit.detail`.
void Explain(api::Exit& exit, std::string_view clause);

}  // namespace snapvm::guest
