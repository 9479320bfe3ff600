// Work that the daemon does again and again, on a thread of its own.
#pragma once

#include <functional>
#include <stop_token>

#include "base/time.h"
#include "server/core/lease.h"

namespace snapvm::server {

// Runs `work` at once, and again `pause` after each time that it ends. Releasing the lease asks it
// to stop, and waits for that. `name` is the thread's.
Lease Repeat(const char* name, Duration pause, std::function<void(const std::stop_token&)> work);

}  // namespace snapvm::server
