// Runs a fake guest's commands, a statement at a time, so that a snapshot can fall between any two.
// fake_vmm.h lists what they can do.
#pragma once

#include <cstdint>

#include "snapvm/v1/command.pb.h"
#include "tests/fake/state.h"

namespace snapvm::fake {

// `now`, here and below, is the guest's uptime in nanoseconds.
Command NewCommand(const v1::CommandSpec& spec, const std::string& directory, State& state,
                   int64_t now);

enum class Progress {
  kMoved,
  kWaiting,  // For input, a file, an acknowledgement or `wake_time`.
  kPowerOff,
};

// `command` must not have ended.
Progress Step(Command& command, State& state, int64_t now);

void EndCommand(Command& command, v1::Exit::Cause cause, int status, int signal = 0,
                const std::string& detail = "");

}  // namespace snapvm::fake
