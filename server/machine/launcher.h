// Everything that must be free before a guest starts.
#pragma once

#include <string>
#include <vector>

#include "server/core/context.h"

namespace snapvm::server {

// For each of `count` guests that go on from `snapshot`: the host's memory, as Capacity::Reserve,
// and the tenant's share of the threads and descriptors that it and its commands will need.
StatusOr<std::vector<Lease>> ReserveGuests(Context& context, const std::string& tenant,
                                           const records::Snapshot& snapshot, uint64_t count,
                                           uint64_t replaced_bytes = 0);
StatusOr<Lease> ReserveGuest(Context& context, const std::string& tenant,
                             const records::Snapshot& snapshot, uint64_t replaced_bytes = 0);

}  // namespace snapvm::server
