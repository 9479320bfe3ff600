#include "server/core/shares.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "server/core/host_limits.h"

namespace snapvm::server {

StatusOr<Lease> Pool::Take(const std::string& tenant, uint64_t count) {
  const MutexLock lock(mutex_);
  const uint64_t free = size_ - taken_;
  const auto found = taken_by_.find(tenant);
  const uint64_t held = found != taken_by_.end() ? found->second : 0;
  const uint64_t share = std::min((held + free) / 2, max_of_one_tenant_);
  if (!tenant.empty() && (held + count > share || count > free)) {
    return Error(v1::QUOTA_EXCEEDED,
                 Cat("token ", Quoted(tenant), " would have ", held + count, " ", what_,
                     ", and its share of the daemon's is now ", share, "; let some end first"));
  }
  if (count > free) {
    return Error(v1::NO_CAPACITY, Cat("the daemon would have ", taken_ + count, " ", what_,
                                      ", and its limit is ", size_, "; let some end first"));
  }
  taken_ += count;
  taken_by_[tenant] += count;
  return Lease([this, tenant, count] {
    const MutexLock give_back(mutex_);
    taken_ -= count;
    if ((taken_by_[tenant] -= count) == 0) taken_by_.erase(tenant);
  });
}

// The threads that are left over are the VMs', and the daemon's own.
Shares::Shares()
    : descriptors("sockets and other descriptors", MaxDescriptors() / 2),
      threads("threads for sessions and commands", std::min<uint64_t>(16384, MaxThreads() / 2)),
      inspected_connections("inspected connections",
                            std::min({uint64_t{4096}, MaxThreads() / 8, MaxStacks() / 4})),
      calls("calls in progress", std::min({uint64_t{4096}, MaxThreads() / 8, MaxStacks() / 4}),
            /*max_of_one_tenant=*/512),
      max_store_files(static_cast<int>(std::min<uint64_t>(2048, MaxDescriptors() / 8))),
      max_client_connections(std::min<uint64_t>(8192, MaxDescriptors() / 8)) {}

}  // namespace snapvm::server
