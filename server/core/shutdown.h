// Whether the daemon has begun to stop. Long waits and background work check this.
#pragma once

#include <atomic>

#include "base/status.h"
#include "proto/errors.h"

namespace snapvm::server {

inline Status ShuttingDown() {
  return Error(v1::DAEMON_UNAVAILABLE, "the daemon is shutting down");
}

// Thread-safe.
class ShutdownFlag {
 public:
  void Set() { set_ = true; }
  bool is_set() const { return set_; }

  // ShuttingDown once it is set.
  Status Check() const { return is_set() ? ShuttingDown() : OkStatus(); }

 private:
  std::atomic<bool> set_ = false;
};

}  // namespace snapvm::server
