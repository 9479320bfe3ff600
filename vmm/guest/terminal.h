// The pseudo-terminal of one command.
#pragma once

#include <memory>
#include <string>

#include "vmm/guest/job.h"

namespace snapvm::guest {

struct Terminal {
  std::shared_ptr<Fd> input;  // The master. Non-blocking.
  // A terminal with no slave open reads as ended, though the command could yet open /dev/tty. So
  // this is kept until the command ends.
  Fd slave;
  std::string path;  // Of the slave.
};

// Makes a terminal that `user` owns, and whose output goes to `job`.
StatusOr<Terminal> OpenTerminal(Job& job, const api::TerminalSize& size, const User& user);

// Takes it from the session that it controls, which then gets no SIGHUP when it is closed.
void DetachTerminal(const Terminal& terminal);

}  // namespace snapvm::guest
