// Threads that nobody joins one by one, since they often hold the last reference to their owner.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"

namespace snapvm::server {

// Thread-safe. Names are as for StartThread.
class Threads {
 public:
  Threads();

  ~Threads() { AwaitAll(); }

  // Returns when no work is running or waiting.
  void AwaitAll();

  // If the host refuses a thread, `work` is dropped.
  Status Start(const char* name, std::function<void()> work);

  // For work that must be done. If the host refuses a thread, it waits until there is one.
  void StartWhenPossible(const char* name, std::function<void()> work);

 private:
  struct Task {
    const char* name;
    std::function<void()> work;
  };

  Status Launch(const std::shared_ptr<Task>& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Retry(const std::stop_token& stop);

  Mutex mutex_;
  std::condition_variable_any changed_;
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<std::shared_ptr<Task>> waiting_ ABSL_GUARDED_BY(mutex_);

  std::jthread retrier_;
};

}  // namespace snapvm::server
