#include "storage/guards.h"

namespace snapvm::storage {

Guard Guards::Take() {
  MutexLock lock(mutex_);
  const uint64_t number = count_++;
  open_.insert(number);
  lock.unlock();
  return {this, [this, number](const void*) {
            const MutexLock release(mutex_);
            open_.erase(number);
            released_.notify_all();
          }};
}

uint64_t Guards::count() const {
  const MutexLock lock(mutex_);
  return count_;
}

bool Guards::AwaitFirst(uint64_t count, Deadline deadline) const {
  MutexLock lock(mutex_);
  return released_.wait_until(lock, deadline, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return open_.empty() || *open_.begin() >= count;
  });
}

}  // namespace snapvm::storage
