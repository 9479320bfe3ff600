// Waits that end when a call is cancelled.
#pragma once

#include <condition_variable>
#include <functional>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/thread.h"
#include "base/time.h"

namespace snapvm::cli::mcp {

// Calls `ring`, on some other thread, at the deadline and on cancellation, but not after its own
// destruction. `ring` must not block.
class Alarm {
 public:
  Alarm(Deadline deadline, const std::stop_token& cancelled, const std::function<void()>& ring)
      : on_cancel_(cancelled, ring), timer_([deadline, ring](const std::stop_token& destroyed) {
          if (SleepUntil(deadline, destroyed)) ring();
        }) {}

 private:
  std::stop_callback<std::function<void()>> on_cancel_;
  std::jthread timer_;
};

// A mutex for long work. Waiting for it ends at a deadline, or on cancellation.
class CancellableMutex {
 public:
  using Lock = std::unique_lock<CancellableMutex>;

  // The result owns nothing if the deadline or the cancellation came first.
  Lock Acquire(Deadline deadline, const std::stop_token& cancelled) {
    MutexLock lock(mutex_);
    freed_.wait_until(lock, cancelled, deadline,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !taken_; });
    if (taken_ || cancelled.stop_requested()) return {};
    taken_ = true;
    return {*this, std::adopt_lock};
  }

  // For Lock.
  void unlock() {
    const MutexLock lock(mutex_);
    taken_ = false;
    freed_.notify_all();
  }

 private:
  Mutex mutex_;
  std::condition_variable_any freed_;
  bool taken_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace snapvm::cli::mcp
