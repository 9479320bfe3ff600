// Threads that nobody joins one by one, since they often hold the last reference to their owner.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "base/status.h"

namespace snapvm::server {

// Thread-safe. Names are as for StartThread.
class Threads {
 public:
  Threads();

  // Waits for all work.
  ~Threads();

  // If the host refuses a thread, `work` is dropped.
  Status Start(const char* name, std::function<void()> work);

  // For work that must be done. If the host refuses a thread, it waits until there is one.
  void StartWhenPossible(const char* name, std::function<void()> work);

 private:
  struct Task {
    const char* name;
    std::function<void()> work;
  };

  Status Launch(const std::shared_ptr<Task>& task);
  void Retry(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  size_t running_ = 0;
  std::deque<std::shared_ptr<Task>> waiting_;

  std::jthread retrier_;
};

}  // namespace snapvm::server
