// How many image builders run for agents at once. No quota covers their memory and CPU time.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <set>
#include <string>

#include "base/mutex.h"
#include "base/status.h"
#include "base/time.h"
#include "server/core/lease.h"

namespace snapvm::server {

// Thread-safe. It must outlive its leases.
class BuilderSlots {
 public:
  static constexpr size_t kForTenant = 2;
  static constexpr size_t kInAll = 8;

  // Calls `waiting` about once a second while there is no slot, and gives up if that fails.
  // NO_CAPACITY at the deadline.
  StatusOr<Lease> Take(const std::string& tenant, Deadline deadline,
                       const std::function<Status()>& waiting);

 private:
  Mutex mutex_;
  std::condition_variable released_;
  std::multiset<std::string> holders_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
