#include "server/policy/ceiling.h"

namespace snapvm::server {

// UNWRITTEN
StatusOr<v1::Policy> CheckCeiling(const v1::Policy& ceiling) { return ceiling; }

}  // namespace snapvm::server
