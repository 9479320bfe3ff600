// The commands that carry out a build in its guest. They need a POSIX shell, the basic file tools
// and tar, and so run on BusyBox too.
#pragma once

#include <optional>
#include <string>

#include "clients/gateway/e2b/templates/plan.h"
#include "snapvm/v1/command.pb.h"

namespace snapvm::gateway {

// Where a COPY's archive must be when its command runs. That command removes it.
inline constexpr char kStagedArchive[] = "/.e2b-build/archive";

// Ends the base's processes, and makes the account `user`, with sudo.
v1::CommandSpec PrepareCommand();

// `context` has had `step` applied. Nothing for an ENV.
StatusOr<std::optional<v1::CommandSpec>> InstructionCommand(const Instruction& step,
                                                            const BuildContext& context);

// Ends what the steps left running, opens the directories that E2B does, and prints how many KiB of
// the disk are free.
v1::CommandSpec FinalizeCommand();

// A script for /bin/sh that runs `script` as E2B would: in a login shell, with the context's
// directory and variables.
std::string InContext(const std::string& script, const BuildContext& context);

// `check`, or the same check with no need for the program ss.
std::string PortableReadyCheck(const std::string& check);

// Runs `check` again and again, until it succeeds.
v1::CommandSpec RetryCommand(const v1::CommandSpec& check);

v1::CommandSpec ShellCommand(const std::string& script, const std::string& user);

}  // namespace snapvm::gateway
