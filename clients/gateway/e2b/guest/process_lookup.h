// From the pid by which E2B knows a command to the command.
#pragma once

#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway::envd {

// The latest command with the pid that the member "process" of `request` selects. It may have
// ended, if nobody followed it then.
StatusOr<v1::Command> FindProcess(const Sandbox& sandbox, const JsonFields& request);

// The same, but NOT_FOUND for one that has ended.
StatusOr<v1::Command> FindRunningProcess(const Sandbox& sandbox, const JsonFields& request);

Status NoSuchProcess(int64_t pid);

// From a request's member "pty".
v1::TerminalSize TerminalSizeOf(const JsonFields& request);

}  // namespace snapvm::gateway::envd
