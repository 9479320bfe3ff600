// std::mutex and std::unique_lock, with the annotations that Clang's thread-safety analysis needs.
// scripts/lint runs that analysis. Mark what a mutex protects with ABSL_GUARDED_BY, and a function
// that needs it held with ABSL_EXCLUSIVE_LOCKS_REQUIRED.
//
// absl::Mutex has these annotations, but Debian builds it without ThreadSanitizer, which would then
// report every access under it as a race.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace snapvm {

class ABSL_LOCKABLE Mutex : private std::mutex {
 public:
  // For a callback that runs under the mutex, where the analysis cannot see that. Checks nothing.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  friend class MutexLock;
};

// The only way to lock a Mutex. Condition variables of both standard kinds take it.
class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : unique_lock(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {}

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { unique_lock::lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { unique_lock::unlock(); }
};

}  // namespace snapvm
