// How many guests the host will run at once.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "server/lease.h"

namespace snapvm::server {

// Thread-safe. It must outlive its leases.
class Capacity {
 public:
  // `memory_bytes` bounds the guests' sizes added up. A guest uses only the pages that it has
  // written, so 0 means several times the host's memory.
  Capacity(uint64_t max_guests, uint64_t memory_bytes);

  // Room for all `count` guests, or NO_CAPACITY. If they take the place of a guest that will end as
  // soon as they run, `replaced_bytes` is its size.
  StatusOr<std::vector<Lease>> Reserve(uint64_t count, uint64_t memory_bytes,
                                       uint64_t replaced_bytes = 0);
  StatusOr<Lease> ReserveOne(uint64_t memory_bytes, uint64_t replaced_bytes = 0);

 private:
  const uint64_t max_guests_;
  const uint64_t max_memory_bytes_;

  std::mutex mutex_;
  uint64_t guests_ = 0;
  uint64_t memory_bytes_ = 0;
};

}  // namespace snapvm::server
