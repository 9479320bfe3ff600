#include "clients/gateway/routes.h"

#include "clients/gateway/errors.h"

namespace snapvm::gateway {

void AddGuestRoutes(Router&) {}

}  // namespace snapvm::gateway
