// Joins the user's terminal to a program that may run for days, and outlive that terminal.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "base/status.h"
#include "snapvm/client.h"

namespace snapvm::cli {

// What to follow: the command that `start` starts, or else `command`.
struct FollowTarget {
  v1::Session session;
  std::function<StatusOr<CommandHandle>(const Client&)> start;
  v1::Command command;
  std::set<std::string> expected_refusals;  // As in a profile.
};

struct FollowResult {
  int status = 0;
  std::optional<v1::Exit> exit;  // Unset if the user left first.
};

// Follows a command that has a terminal until it ends, or the user detaches or hangs up. Standard
// input and output must be a terminal. `options` are for a client of its own, whose waits for the
// daemon become notices.
StatusOr<FollowResult> JoinTerminal(ClientOptions options, const FollowTarget& target);

// If `failure` is that of a rewind or a crash, after which the session has the command again: the
// command as it is now.
std::optional<v1::Command> FindRewound(const Client& client, const std::string& session,
                                       const std::string& id, const Status& failure);
std::string RewoundNotice(const Status& failure);

}  // namespace snapvm::cli
