// The requests that wait for an approver, in all sessions.
#pragma once

#include <memory>

namespace snapvm::server {

class Approvals;
struct Context;

std::shared_ptr<Approvals> MakeApprovals(Context& context);

}  // namespace snapvm::server
