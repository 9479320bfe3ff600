// Telling a user why a call is being held.
#pragma once

#include <functional>
#include <string>

#include "snapvm/client.h"
#include "snapvm/v1/approval.pb.h"

namespace snapvm::cli {

inline bool IsWrite(v1::Approval::Kind kind) { return kind == v1::Approval::WRITE; }

// From a moment later until the process ends, remarks on each request of `session` that waits for
// an approver and is of a kind that `holds_us`. A call that is over by then costs nothing more.
// Starts a thread, which calls `holds_us`.
void RemarkOnApprovals(const Client& client, const std::string& session,
                       std::function<bool(v1::Approval::Kind)> holds_us = IsWrite);

}  // namespace snapvm::cli
