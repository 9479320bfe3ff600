#include "server/net/egress.h"

#include <algorithm>

namespace snapvm::server {

size_t Egress::MaxConnectionsOfOneGuest() const {
  return shares_ == nullptr ? 0 : std::min<size_t>(512, shares_->descriptors.size() / 4);
}

StatusOr<Lease> Egress::Reserve(const std::string& tenant, bool inspected) {
  constexpr uint64_t kDescriptorsOfInspection = 5;
  SNAPVM_CHECK(shares_ != nullptr);
  if (!inspected) return shares_->descriptors.Take(tenant, 1);
  ASSIGN_OR_RETURN(Lease thread, shares_->inspected_connections.Take(tenant, 1));
  ASSIGN_OR_RETURN(Lease descriptors, shares_->descriptors.Take(tenant, kDescriptorsOfInspection));
  return Both(std::move(thread), std::move(descriptors));
}

}  // namespace snapvm::server
