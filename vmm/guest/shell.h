// A persistent shell: one process that runs command after command, and so keeps its directory,
// variables and functions.
//
// The agent writes to the shell's standard input a line that sources the command's script, with the
// command's own FIFOs or terminal as its streams, and then one that reports the status and saves
// the shell's state. What a command leaves running keeps that command's streams and cgroup, so it
// touches no later one. If the process ends, as under `set -e`, the next starts from the saved
// state.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "vmm/guest/job.h"
#include "vmm/guest/shell_dialect.h"
#include "vmm/guest/shell_files.h"

namespace snapvm::guest {

// For one thread at a time.
class Shell {
 public:
  Shell() = default;
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell() { Close(); }

  // Runs `spec` to its end, after starting the shell if need be. `number` is unique to the command.
  // The result is for Job::Finish.
  api::Exit Run(Job& job, uint64_t number, api::CommandSpec spec, const api::ImageConfig& defaults);

  // Whether it has a state to lose.
  bool open() const { return reports_.has_value(); }

 private:
  struct Turn;

  bool alive() const { return process_ && !process_->wait_status(); }

  StatusOr<api::Exit> StartAndWatch(Job& job, uint64_t number, const api::CommandSpec& spec,
                                    const api::ImageConfig& defaults);

  // Returns the command's exit if the shell cannot be started.
  StatusOr<std::optional<api::Exit>> Start(JobContext& context, uint64_t number, Launch launch);

  // Leaves what earlier commands started behind in their cgroup, and returns that.
  StatusOr<std::unique_ptr<Cgroup>> LeaveCgroup(Workload& workload);

  // Each returns what to tell the shell. The first is for a process that has just started.
  StatusOr<std::string> Initialise(Turn& turn);
  StatusOr<std::string> Prepare(Job& job, Turn& turn, const api::CommandSpec& spec,
                                const std::vector<std::string>& environment);

  api::Exit Watch(Job& job, Turn& turn, const api::CommandSpec& spec);
  // These two return whether the command has ended.
  bool Poll(Turn& turn);
  bool AwaitAbort(Turn& turn);
  void PassSignal(Turn& turn, int signal) const;

  // Takes the report `name` as the latest state, if it is whole.
  bool KeepState(const std::string& name);
  void Close();

  // From the first command until Close.
  std::string user_name_;  // As the first command gave it.
  User user_;
  ShellDialect dialect_{false};
  std::optional<ShellFiles> files_;
  // The shell may still be about to run it, and under `set -e` a missing file would end bash.
  std::unique_ptr<ShellFiles> last_reporter_;
  std::optional<ShellReports> reports_;
  std::string on_exit_;  // The path of the script.
  bool has_state_ = false;
  std::map<std::string, std::string> given_;  // The variables of the image and the session.

  // Of the present process.
  std::shared_ptr<const Process> process_;
  std::unique_ptr<Cgroup> cgroup_;
  Fd stdin_;
};

}  // namespace snapvm::guest
