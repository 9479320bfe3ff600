#include "server/disk/reader_pool.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

ReaderPool::ReaderPool(std::shared_ptr<HelperLauncher> launcher, const ReaderLimits& limits)
    : launcher_(std::move(launcher)),
      limits_(limits),
      reaper_([this](const std::stop_token& stop) { EndIdleReaders(stop); }) {}

StatusOr<bool> ReaderPool::Run(const DiskAccess& access, ReaderProcess::Work work) {
  work.time_limit = limits_.work_time;
  work.cancelled = [&] { return access.cancelled && access.cancelled(); };
  ASSIGN_OR_RETURN(std::unique_ptr<ReaderProcess> process, Take(access, work.cancelled));
  const auto run = [&]() -> StatusOr<bool> {
    if (process == nullptr || !process->ready()) {
      ASSIGN_OR_RETURN(process, ReaderProcess::Start(*launcher_));
    }
    return process->Run(std::move(work));
  };
  StatusOr<bool> result = run();
  GiveBack(access, std::move(process));
  return result;
}

StatusOr<std::unique_ptr<ReaderProcess>> ReaderPool::Take(const DiskAccess& access,
                                                          const std::function<bool()>& cancelled) {
  const Deadline deadline = After(limits_.wait_time);
  MutexLock lock(mutex_);
  while (busy_.size() >= limits_.busy || busy_.count(access.caller) >= limits_.busy_for_caller) {
    if (cancelled()) return absl::CancelledError("the call was cancelled");
    if (Clock::now() >= deadline) {
      return Error(v1::NO_CAPACITY, Cat("too many disks are being read (the limits are ",
                                        limits_.busy_for_caller, " for a caller and ", limits_.busy,
                                        " in all); let some of those calls end"));
    }
    changed_.wait_for(lock, vmm::kCancelCheckInterval);
  }
  busy_.insert(access.caller);
  // The one that was used last knows the nearest disk.
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) {
    return idle.session_id == access.session_id;
  });
  if (found == idle_.rend()) return nullptr;
  std::unique_ptr<ReaderProcess> process = std::move(found->process);
  idle_.erase(std::next(found).base());
  return process;
}

void ReaderPool::GiveBack(const DiskAccess& access, std::unique_ptr<ReaderProcess> process) {
  const bool reusable = process != nullptr && process->ready() && !access.session_id.empty();
  if (!reusable) process.reset();
  const MutexLock lock(mutex_);
  busy_.erase(busy_.find(access.caller));
  if (reusable) idle_.push_back({access.session_id, After(limits_.idle_time), std::move(process)});
  changed_.notify_all();
}

void ReaderPool::EndIdleReaders(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (changed_.wait(lock, stop, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !idle_.empty();
  }) && !stop.stop_requested()) {
    const auto due = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return idle_.size() > limits_.idle ||
             (!idle_.empty() && idle_.front().expiry <= Clock::now());
    };
    const Deadline expiry = idle_.front().expiry;
    if (!changed_.wait_until(lock, stop, expiry, due)) continue;
    std::unique_ptr<ReaderProcess> process = std::move(idle_.front().process);
    idle_.pop_front();
    lock.unlock();
    process.reset();
    lock.lock();
  }
}

}  // namespace snapvm::server
