#include "server/core/threads.h"

#include "base/thread.h"

namespace snapvm::server {

Threads::Threads() : retrier_([this](const std::stop_token& stop) { Retry(stop); }) {}

void Threads::AwaitAll() {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return running_ == 0 && waiting_.empty();
  });
}

Status Threads::Start(const char* name, std::function<void()> work) {
  const auto task = std::make_shared<Task>(Task{name, std::move(work)});
  const MutexLock lock(mutex_);
  return Launch(task);
}

void Threads::StartWhenPossible(const char* name, std::function<void()> work) {
  const auto task = std::make_shared<Task>(Task{name, std::move(work)});
  const MutexLock lock(mutex_);
  if (waiting_.empty() && Launch(task).ok()) return;
  waiting_.push_back(task);
  changed_.notify_all();
}

Status Threads::Launch(const std::shared_ptr<Task>& task) {
  const auto run = [this, task] {
    task->work();
    task->work = nullptr;  // What it holds is freed before the destructor returns.
    const MutexLock done(mutex_);
    if (--running_ == 0) changed_.notify_all();
  };
  ASSIGN_OR_RETURN(std::jthread thread, StartThread(task->name, run));
  thread.detach();
  ++running_;
  return OkStatus();
}

void Threads::Retry(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kDelay(20);
  MutexLock lock(mutex_);
  while (changed_.wait(
      lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !waiting_.empty(); })) {
    changed_.wait_for(lock, stop, kDelay, [] { return false; });
    while (!waiting_.empty() && Launch(waiting_.front()).ok()) waiting_.pop_front();
  }
}

}  // namespace snapvm::server
