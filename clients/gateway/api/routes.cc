#include "clients/gateway/routes.h"

#include "clients/gateway/errors.h"

namespace snapvm::gateway {

void AddApiRoutes(Router&) {}

}  // namespace snapvm::gateway
