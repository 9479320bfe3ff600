// A persistent shell: one process that runs command after command, and so keeps its directory,
// variables and functions.
//
// The agent writes to the shell's standard input a line that sources the command's script, with the
// command's own FIFOs as its streams, and reads the status from the shell's standard output. What a
// command leaves running keeps that command's FIFOs and cgroup, so it touches no later one.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "vmm/guest/job.h"

namespace snapvm::guest {

// For one thread at a time.
class Shell {
 public:
  // Runs `spec` to its end, after starting the shell if need be. `number` is unique to the command.
  // The result is for Job::Finish.
  api::Exit Run(Job& job, uint64_t number, const api::CommandSpec& spec,
                const api::ImageConfig& defaults);

  bool alive() const { return process_ && !process_->wait_status(); }

 private:
  class Script;

  StatusOr<api::Exit> StartAndWatch(Job& job, uint64_t number, const api::CommandSpec& spec,
                                    const api::ImageConfig& defaults);

  // Returns the command's exit if the shell cannot be started.
  StatusOr<std::optional<api::Exit>> Start(JobContext& context, const api::CommandSpec& spec,
                                           const api::ImageConfig& defaults);

  // Leaves what earlier commands started behind in their cgroup.
  Status TakeOwnCgroup(Workload& workload);

  api::Exit Watch(Job& job, Script& script, const api::CommandSpec& spec);

  // What follows `marker` in a line of the shell's, if that has come.
  std::optional<std::string> ReadReport(const std::string& marker);

  std::shared_ptr<const Process> process_;
  std::unique_ptr<Cgroup> cgroup_;
  User user_;
  Fd stdin_;
  Fd reports_;
  std::string unread_reports_;
};

}  // namespace snapvm::guest
