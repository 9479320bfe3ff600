#include "clients/gateway/errors.h"
#include "clients/gateway/routes.h"

namespace snapvm::gateway {

Status ServePreview(Call&, const GuestPort&, bool) { return NotImplemented("previews"); }

}  // namespace snapvm::gateway
