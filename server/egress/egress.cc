#include "server/egress/egress.h"

#include <sys/resource.h>

#include <algorithm>

namespace snapvm::server {

size_t Egress::MaxConnectionsOfOneGuest() const {
  return std::min<size_t>(512, max_connections_ / 4);
}

std::optional<Lease> Egress::Reserve() {
  const bool room = ++connections_ <= max_connections_;
  Lease lease([this] { --connections_; });
  if (!room) return std::nullopt;
  return lease;
}

StatusOr<std::shared_ptr<Egress>> StartEgress(const EgressOptions& options) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return ErrnoError("read the limit on descriptors");
  return std::make_shared<Egress>(options, files.rlim_cur / 2);
}

}  // namespace snapvm::server
