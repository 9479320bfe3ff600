// A guard marks short work on objects. Garbage collection waits for the guards that are older than
// it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <set>

#include "base/mutex.h"
#include "base/time.h"

namespace snapvm::storage {

// Lasts until its last copy is destroyed.
using Guard = std::shared_ptr<const void>;

// Thread-safe. It must outlive its guards.
class Guards {
 public:
  Guard Take();

  // How many have been taken so far.
  uint64_t count() const;

  // Whether the first `count` have all been released by the deadline.
  bool AwaitFirst(uint64_t count, Deadline deadline) const;

 private:
  mutable Mutex mutex_;
  mutable std::condition_variable released_;
  uint64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<uint64_t> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::storage
