#include "clients/gateway/routes.h"

#include "clients/gateway/errors.h"

namespace snapvm::gateway {

void AddTemplateRoutes(Router&) {}

}  // namespace snapvm::gateway
