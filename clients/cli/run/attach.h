// Follows a session's main command, for `run` and for `attach` without an id.
#pragma once

#include <string>

#include "clients/cli/context.h"
#include "clients/cli/run/console.h"

namespace snapvm::cli {

// Whether the user is at a terminal that a command can have.
bool HasUserTerminal(const Context& context);

// The command of `run`, or else the only one that is running, or else the latest to end.
StatusOr<v1::Command> FindMainCommand(const Client& client, const v1::Session& session);

// Follows it across rewinds, with notices, and leaves it running if the terminal closes. Sets the
// exit status. Without a `terminal`, standard input is passed if `input` is set.
StatusOr<FollowResult> FollowMainCommand(Context& context, const FollowTarget& target,
                                         bool terminal, bool input);

// Says on standard error what to type next.
void PrintNextSteps(const v1::Session& session, bool running);

}  // namespace snapvm::cli
