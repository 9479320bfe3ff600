// Starts child processes that must outlive the calling thread, but never this process.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "base/mutex.h"
#include "base/process.h"

namespace snapvm::vmm {

// The kernel kills a Child when the thread that spawned it ends. So this spawns from a long-lived
// thread. Destruction therefore kills all its children. Thread-safe.
class Spawner {
 public:
  Spawner() : thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  StatusOr<Child> Spawn(const SpawnOptions& options) {
    Task task([&options] { return Child::Spawn(options); });
    std::future<StatusOr<Child>> child = task.get_future();
    {
      const MutexLock lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    changed_.notify_one();
    return child.get();
  }

 private:
  using Task = std::packaged_task<StatusOr<Child>()>;

  void Run(const std::stop_token& stop) {
    MutexLock lock(mutex_);
    while (changed_.wait(
        lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !tasks_.empty(); })) {
      tasks_.front()();
      tasks_.pop_front();
    }
  }

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace snapvm::vmm
