// How many guests the host will run at once.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "server/core/lease.h"

namespace snapvm::server {

// Thread-safe. It must outlive its leases.
class Capacity {
 public:
  struct Shortfall {
    uint64_t size_bytes = 0;  // Of guests' sizes.
    uint64_t host_bytes = 0;  // Of the host's memory.
  };

  // Ends one guest that can be spared and returns true, unless all of those would not make it up.
  using Evictor = std::function<bool(const Shortfall&)>;

  // `memory_bytes` bounds the guests' sizes added up. A guest uses only the pages that it has
  // written, so 0 means several times the host's memory. No guest starts unless the host has
  // `min_free_bytes` beside it, where 0 means a share of its memory.
  Capacity(uint64_t max_guests, uint64_t memory_bytes, uint64_t min_free_bytes = 0);

  // Before any call to Reserve, or after the last.
  void SetEvictor(Evictor evictor) { evictor_ = std::move(evictor); }

  // Room for all `count` guests, or NO_CAPACITY. If memory is short, others are evicted first. If
  // they take the place of a guest that will end as soon as they run, `replaced_bytes` is its size.
  StatusOr<std::vector<Lease>> Reserve(uint64_t count, uint64_t memory_bytes,
                                       uint64_t replaced_bytes = 0);
  StatusOr<Lease> ReserveOne(uint64_t memory_bytes, uint64_t replaced_bytes = 0);

  // What the host, and the daemon's cgroup, could give without swapping.
  static uint64_t available_bytes();
  uint64_t min_free_bytes() const { return min_free_bytes_; }

 private:
  std::vector<Lease> Take(uint64_t count, uint64_t memory_bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t max_guests_;
  const uint64_t max_memory_bytes_;
  const uint64_t min_free_bytes_;
  Evictor evictor_;

  Mutex mutex_;
  uint64_t guests_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t memory_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::server
