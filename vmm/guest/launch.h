// Turns a CommandSpec into a Launch, and a failed launch into the command's exit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "vmm/guest/call.h"
#include "vmm/guest/process.h"

namespace snapvm::guest {

// Settles the user, environment and directory as command.proto describes, and leaves the program,
// descriptors and cgroup unset. For a persistent shell, these are the ones that it starts with.
StatusOr<Launch> PlanLaunch(const api::CommandSpec& spec, const api::ImageConfig& defaults);

// Where to look for the program `name`, by the PATH of `launch`.
std::vector<std::string> ProgramPaths(const Launch& launch, std::string_view name);

api::Exit ExitFor(const Launch& launch, const LaunchFailure& failure);

// The exit of a command that could not be started for `problem`.
api::Exit NotStarted(const Status& problem);

}  // namespace snapvm::guest
