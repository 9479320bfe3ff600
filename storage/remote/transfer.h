// One operation on a bucket: its retry timeout, its byte counts, its progress and its cancellation.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "base/mutex.h"
#include "base/time.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

// Thread-safe, though its `progress` need not be.
class Transfer {
 public:
  // `progress` is told the bytes that have been moved, and ends the work with an error.
  Transfer(Duration retry_timeout, Progress progress)
      : retry_timeout_(retry_timeout), progress_(std::move(progress)) {}

  // How long one request is retried, or may stall.
  Duration retry_timeout() const { return retry_timeout_; }

  // Reports progress. Fails if the transfer is cancelled, and from then on every time.
  Status Tick() {
    const MutexLock lock(mutex_);
    const std::string& stage = warning_.empty() ? stage_ : warning_;
    if (stopped_.ok()) stopped_ = progress_(stage, sent_bytes + received_bytes, 0);
    return stopped_;
  }

  void SetStage(std::string stage) {
    const MutexLock lock(mutex_);
    stage_ = std::move(stage);
  }

  // Is shown in place of the stage, unless it is empty.
  void SetWarning(std::string warning) {
    const MutexLock lock(mutex_);
    warning_ = std::move(warning);
  }

  std::atomic<uint64_t> sent_bytes = 0;
  std::atomic<uint64_t> received_bytes = 0;

 private:
  const Duration retry_timeout_;

  Mutex mutex_;
  Progress progress_ ABSL_GUARDED_BY(mutex_);
  std::string stage_ ABSL_GUARDED_BY(mutex_);
  std::string warning_ ABSL_GUARDED_BY(mutex_);
  Status stopped_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::storage
