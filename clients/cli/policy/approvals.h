// Tells the user that a call is waiting for approval.
#pragma once

#include <functional>
#include <string>

#include "snapvm/client.h"
#include "snapvm/v1/approval.pb.h"

namespace snapvm::cli {

inline bool IsWrite(v1::Approval::Kind kind) { return kind == v1::Approval::WRITE; }

// From a moment later until the process ends, prints a notice for each request of `session` that
// waits for an approver and is of a kind that `blocks_call`. A call that is over by then costs
// nothing more. Starts a thread, which calls `blocks_call`.
void ReportPendingApprovals(const Client& client, const std::string& session,
                            std::function<bool(v1::Approval::Kind)> blocks_call = IsWrite);

}  // namespace snapvm::cli
