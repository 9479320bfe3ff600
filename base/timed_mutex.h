// std::timed_mutex, with the annotations that Clang's thread-safety analysis needs. See mutex.h.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"
#include "base/time.h"

namespace snapvm {

class ABSL_LOCKABLE TimedMutex {
 public:
  // False if another thread held it for all of `timeout`.
  [[nodiscard]] bool TryLockFor(Duration timeout) ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
    return mutex_.try_lock_for(timeout);
  }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  std::timed_mutex mutex_;
};

}  // namespace snapvm
