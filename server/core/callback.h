// A function that its giver can take back at any time.
#pragma once

#include <functional>
#include <mutex>
#include <utility>

namespace snapvm::server {

// Thread-safe. The function may revoke itself.
template <typename... Arguments>
class Callback {
 public:
  explicit Callback(std::function<void(Arguments...)> function) : function_(std::move(function)) {}

  // Does nothing once revoked.
  void Run(Arguments... arguments) {
    const std::lock_guard lock(mutex_);
    if (!revoked_) function_(arguments...);
  }

  // Waits for a run that is under way.
  void Revoke() {
    const std::lock_guard lock(mutex_);
    revoked_ = true;
  }

 private:
  const std::function<void(Arguments...)> function_;
  std::recursive_mutex mutex_;
  bool revoked_ = false;
};

}  // namespace snapvm::server
