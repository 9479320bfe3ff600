// One piece of work with a bucket: how long it bears with an outage, what it has moved, and whether
// anyone still wants it.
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
  Transfer(Duration patience, Progress progress)
      : patience_(patience), progress_(std::move(progress)) {}

  // For how long one request is tried again, or may make no headway.
  Duration patience() const { return patience_; }

  // Once it has failed, it fails every time.
  Status Tick() {
    const MutexLock lock(mutex_);
    const std::string& stage = trouble_.empty() ? stage_ : trouble_;
    if (stopped_.ok()) stopped_ = progress_(stage, sent_bytes + received_bytes, 0);
    return stopped_;
  }

  void SetStage(std::string stage) {
    const MutexLock lock(mutex_);
    stage_ = std::move(stage);
  }

  // Is shown in place of the stage, unless it is empty.
  void SetTrouble(std::string trouble) {
    const MutexLock lock(mutex_);
    trouble_ = std::move(trouble);
  }

  std::atomic<uint64_t> sent_bytes = 0;
  std::atomic<uint64_t> received_bytes = 0;

 private:
  const Duration patience_;

  Mutex mutex_;
  Progress progress_ ABSL_GUARDED_BY(mutex_);
  std::string stage_ ABSL_GUARDED_BY(mutex_);
  std::string trouble_ ABSL_GUARDED_BY(mutex_);
  Status stopped_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::storage
