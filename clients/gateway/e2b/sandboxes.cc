#include "clients/gateway/errors.h"
#include "clients/gateway/routes.h"

namespace snapvm::gateway {

void AddSandboxRoutes(Router&) {}

}  // namespace snapvm::gateway
