#include "server/core/threads.h"

#include "base/thread.h"

namespace snapvm::server {

Threads::Threads() : retrier_([this](const std::stop_token& stop) { Retry(stop); }) {}

Threads::~Threads() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return running_ == 0 && waiting_.empty(); });
}

Status Threads::Start(const char* name, std::function<void()> work) {
  const auto task = std::make_shared<Task>(Task{name, std::move(work)});
  const std::lock_guard lock(mutex_);
  return Launch(task);
}

void Threads::StartWhenPossible(const char* name, std::function<void()> work) {
  const auto task = std::make_shared<Task>(Task{name, std::move(work)});
  const std::lock_guard lock(mutex_);
  if (waiting_.empty() && Launch(task).ok()) return;
  waiting_.push_back(task);
  changed_.notify_all();
}

// Under mutex_.
Status Threads::Launch(const std::shared_ptr<Task>& task) {
  const auto run = [this, task] {
    task->work();
    task->work = nullptr;  // What it holds is freed before the destructor returns.
    const std::lock_guard done(mutex_);
    if (--running_ == 0) changed_.notify_all();
  };
  ASSIGN_OR_RETURN(std::jthread thread, StartThread(task->name, run));
  thread.detach();
  ++running_;
  return OkStatus();
}

void Threads::Retry(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kDelay(20);
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
    changed_.wait_for(lock, stop, kDelay, [] { return false; });
    while (!waiting_.empty() && Launch(waiting_.front()).ok()) waiting_.pop_front();
  }
}

}  // namespace snapvm::server
