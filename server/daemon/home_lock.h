// One daemon to a home.
#pragma once

#include <string>

#include "base/fd.h"

namespace snapvm::server {

// Makes the home if it is missing, and locks it for as long as the descriptor is open. The kernel
// releases the lock however the process ends.
StatusOr<Fd> LockHome(const std::string& home);

}  // namespace snapvm::server
