// Following a session's commands in its guest: bringing their output to the host, and then their
// ends. That takes a thread only while a command prints.
#pragma once

#include <memory>

#include "server/core/lease.h"
#include "server/core/threads.h"
#include "server/machine/command.h"
#include "server/machine/guest.h"
#include "server/session/policy.h"
#include "server/session/record.h"
#include "server/session/step_queue.h"

namespace snapvm::server {

// Thread-safe.
class CommandFollowers {
 public:
  CommandFollowers(Threads& threads, const GuestOptions& options, SessionRecord& record,
                   SessionPolicy& policy, StepQueue& queue)
      : threads_(threads), options_(options), record_(record), policy_(policy), queue_(queue) {}

  // Starts the command with `run`, and follows it. `share` is held until its end.
  void Start(std::shared_ptr<Guest> guest, std::shared_ptr<Command> command, agent::Request run,
             Lease share);

  // Follows the commands that were running when the guest's snapshot was taken.
  void Resume(const std::shared_ptr<Guest>& guest);

 private:
  class Follower;

  Threads& threads_;
  const GuestOptions& options_;
  SessionRecord& record_;
  SessionPolicy& policy_;
  StepQueue& queue_;
};

}  // namespace snapvm::server
