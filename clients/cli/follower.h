// Connects this process's output, stdin, signals and terminal to a command in a guest.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"
#include "snapvm/command.h"

namespace snapvm::cli {

struct FollowOptions {
  // As the user named it, for notices.
  std::string session;
  // Where in the command's output its updates begin, also for notices.
  uint64_t output_offset = 0;
  // Prints each update as JSON, in place of the output.
  bool json = false;
  // Passes standard input.
  bool input = false;
  // Passes signals, and a closed output as SIGPIPE. Otherwise those only end snapctl.
  bool signals = false;
  // If the command has a terminal and standard input is one, joins the two. That implies `input`
  // and `signals`.
  bool join_terminals = false;
  // Passes SIGTERM as SIGHUP, for a command that is known to ignore it.
  bool hang_up_on_term = false;
  // The command runs in a throw-away copy, so it cannot be attached to again.
  bool in_throwaway_copy = false;
  // SIGHUP only ends snapctl.
  bool leave_on_hang_up = false;
  // If set, is called at the command's end, in place of listing what the policy refused.
  std::function<void(const v1::Command&)> on_ended;
};

// A script for `sh -c` that starts the best shell that a guest has.
inline constexpr char kStartShell[] = "command -v bash >/dev/null && exec bash; exec sh";

// The size of the user's terminal, or 24 by 80.
v1::TerminalSize CurrentTerminalSize();

// Calls `start`, follows the command to the end of its updates, and gives its exit status; 0 if it
// has not ended. If the user leaves first, ends the process.
StatusOr<int> FollowCommand(const FollowOptions& options,
                            const std::function<StatusOr<CommandHandle>()>& start);

}  // namespace snapvm::cli
