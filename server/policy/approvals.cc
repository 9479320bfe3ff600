#include "server/policy/approvals.h"

namespace snapvm::server {

// UNWRITTEN
std::shared_ptr<Approvals> MakeApprovals(Context&) { return nullptr; }

}  // namespace snapvm::server
