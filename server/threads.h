// Threads that nobody joins one by one, since they often hold the last reference to their owner.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace snapvm::server {

// Thread-safe.
class Threads {
 public:
  ~Threads() { Wait(); }

  // `name`, of at most 15 characters, shows in debuggers and profiles. If the host refuses a thread
  // the daemon ends, which loses nothing; going on would leave a step or a guest unattended.
  void Start(const char* name, std::function<void()> work) noexcept {
    const std::lock_guard lock(mutex_);
    ++running_;
    std::thread([this, name, work = std::move(work)]() mutable {
      pthread_setname_np(pthread_self(), name);
      work();
      work = nullptr;  // What it holds is freed before Wait returns.
      const std::lock_guard done(mutex_);
      if (--running_ == 0) idle_.notify_all();
    }).detach();
  }

  size_t count() {
    const std::lock_guard lock(mutex_);
    return running_;
  }

  // Returns when no thread is left.
  void Wait() {
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [this] { return running_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable idle_;
  size_t running_ = 0;
};

}  // namespace snapvm::server
