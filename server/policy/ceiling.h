// The widest policy that an agent's token may give a session.
#pragma once

#include "base/status.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::server {

// `ceiling` as it is kept, or what is wrong with it.
StatusOr<v1::Policy> CheckCeiling(const v1::Policy& ceiling);

}  // namespace snapvm::server
