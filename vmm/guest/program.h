// A command that is a program of its own, on pipes or on a terminal.
#pragma once

#include "vmm/guest/job.h"

namespace snapvm::guest {

// Starts the program and watches it to its end. The result is for Job::Finish.
api::Exit RunProgram(Job& job, api::CommandSpec spec, const api::ImageConfig& defaults);

// A pipe between the agent and a process of `user`, who can then open it again as /dev/stdout. The
// agent's end is non-blocking.
enum class Direction { kToAgent, kFromAgent };
StatusOr<Pipe> MakePipeFor(const User& user, Direction direction);

}  // namespace snapvm::guest
