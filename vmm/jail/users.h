// Hands out user ids, each to one holder among all the daemons of a host.
#pragma once

#include <cstdint>

#include "base/fd.h"
#include "vmm/jail/options.h"

namespace snapvm::vmm::jail {

// The id is taken for as long as the descriptor is open, so a crash gives it back.
struct UserIdLock {
  uint32_t id = 0;
  Fd lock;
};

// For root alone. Thread-safe.
StatusOr<UserIdLock> LockUserId(UserRange range);

}  // namespace snapvm::vmm::jail
