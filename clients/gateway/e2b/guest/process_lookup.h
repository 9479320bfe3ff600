// From the pid by which E2B knows a command to the command.
#pragma once

#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway::envd {

// The pid in the member "process" of `request`.
StatusOr<int64_t> SelectedPid(const JsonFields& request);

// The running command that has that pid.
StatusOr<v1::Command> FindRunningProcess(const Sandbox& sandbox, const JsonFields& request);

Status NoSuchProcess(int64_t pid);

// From a request's member "pty".
v1::TerminalSize TerminalSizeOf(const JsonFields& request);

}  // namespace snapvm::gateway::envd
