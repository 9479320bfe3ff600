// The addresses of this host's network interfaces.
#pragma once

#include <set>

#include "base/status.h"
#include "policy/address.h"

namespace snapvm::server {

// As they were at most a second ago.
StatusOr<std::set<policy::Range>> OwnAddresses();

}  // namespace snapvm::server
