// The agent's side of the file calls, from Stat to CopyOut in agent.proto.
#pragma once

#include "base/status.h"
#include "vmm/guest/call.h"

namespace snapvm::guest {

// Serves `request`, with the FILE_ reasons for what the file system refuses. The calling thread
// takes on the user's credentials for good, so it must end with the call.
Status ServeFileCall(const v1::Request& request, const api::ImageConfig& defaults, Call& call);

}  // namespace snapvm::guest
