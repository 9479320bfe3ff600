// Following a command in the guest: bringing its output to the host, and then its end. That takes a
// thread only while the command prints.
#pragma once

#include <functional>
#include <memory>

#include "server/session/session.h"

namespace snapvm::server {

// Passes `take` each reply to Run or Follow, up to the command's exit, and acknowledges the output.
// `take` may move that out of the reply.
StatusOr<v1::Exit> RelayUntilExit(vmm::AgentCall& call,
                                  const std::function<Status(agent::Reply&)>& take);

// The call to the agent that starts `command`, the first time and in a replay.
agent::Request RunRequest(const Context& context, const v1::Command& command, v1::CommandSpec spec);

// Starts the command, and follows it. `share` is held until its end.
void RunAndFollow(std::shared_ptr<Session> session, std::shared_ptr<Guest> guest,
                  std::shared_ptr<Command> command, v1::CommandSpec spec, Lease share);

// Follows a command that was running when the guest's snapshot was taken.
void FollowAgain(std::shared_ptr<Session> session, std::shared_ptr<Guest> guest,
                 std::shared_ptr<Command> command);

}  // namespace snapvm::server
