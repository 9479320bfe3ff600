#include "clients/gateway/errors.h"
#include "clients/gateway/routes.h"

namespace snapvm::gateway {

void AddSnapshotRoutes(Router&) {}

}  // namespace snapvm::gateway
