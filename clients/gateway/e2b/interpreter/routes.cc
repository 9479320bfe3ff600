#include "clients/gateway/routes.h"

#include "clients/gateway/errors.h"

namespace snapvm::gateway {

void AddInterpreterRoutes(Router&) {}

}  // namespace snapvm::gateway
