#include "server/retention.h"

namespace snapvm::server {

// UNWRITTEN
StatusOr<Lease> StartRetention(Sessions&, Duration) { return Lease(); }

}  // namespace snapvm::server
