// Telling a user why a call is being held.
#pragma once

#include <string>

#include "snapvm/client.h"

namespace snapvm::cli {

// From a moment later until the process ends, remarks on each request of `session` that waits for
// an approver. A call that is over by then costs nothing more. Starts a thread.
void RemarkOnApprovals(const Client& client, const std::string& session);

}  // namespace snapvm::cli
