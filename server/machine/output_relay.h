// Takes a command's output from the agent, and acknowledges it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/status.h"
#include "base/time.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

// For one thread at a time.
class OutputRelay {
 public:
  // It may move the output out of the reply.
  using Take = std::function<Status(guest::v1::Reply&)>;

  // Passes `take` each reply to Run or Follow, up to the command's exit. Returns nothing once the
  // command has been silent for `timeout`.
  StatusOr<std::optional<v1::Exit>> Run(vmm::AgentCall& call, std::optional<Duration> timeout,
                                        const Take& take);

 private:
  uint64_t unacknowledged_bytes_ = 0;
  int unacknowledged_pieces_ = 0;
};

// The same, however long it is silent.
StatusOr<v1::Exit> RelayUntilExit(vmm::AgentCall& call, const OutputRelay::Take& take);

}  // namespace snapvm::server
