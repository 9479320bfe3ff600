// The options that describe a new session, for each command that makes one.
#pragma once

#include <vector>

#include "clients/cli/command.h"
#include "clients/cli/context.h"

namespace snapvm::cli {

// `options`, then those of the machine and of the policy.
std::vector<Option> WithNewSessionOptions(std::vector<Option> options);

// Reads --memory, --disk and --cpus. What is not given is 0.
StatusOr<v1::Machine> ReadMachine(const Context& context);

// Reads all those, and --image.
StatusOr<v1::CreateSessionRequest> ReadNewSession(const Context& context);

}  // namespace snapvm::cli
