// A function that its giver can take back at any time.
#pragma once

#include <functional>
#include <utility>

#include "base/mutex.h"

namespace snapvm::server {

// Thread-safe. The function may revoke itself.
template <typename... Arguments>
class Callback {
 public:
  explicit Callback(std::function<void(Arguments...)> function) : function_(std::move(function)) {}

  // Does nothing once revoked.
  void Run(Arguments... arguments) {
    const MutexLock lock(mutex_);
    if (revoked_) return;
    running_on_ = std::this_thread::get_id();
    function_(arguments...);
    running_on_ = std::thread::id();
  }

  // Waits for a run that is under way on another thread.
  void Revoke() {
    if (running_on_ == std::this_thread::get_id()) {
      mutex_.AssumeHeld();
      revoked_ = true;
      return;
    }
    const MutexLock lock(mutex_);
    revoked_ = true;
  }

 private:
  const std::function<void(Arguments...)> function_;
  std::atomic<std::thread::id> running_on_;
  Mutex mutex_;  // Held during a run.
  bool revoked_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace snapvm::server
