// What the networks of all guests share.
#pragma once

#include <string>

#include "server/core/shares.h"
#include "server/net/options.h"

namespace snapvm::server {

// Thread-safe.
class Egress {
 public:
  // `shares` must outlive it. If it is null, there is room for no connection.
  Egress(EgressOptions options, Shares* shares) : options_(std::move(options)), shares_(shares) {}

  const EgressOptions& options() const { return options_; }

  // A share that leaves room for the tenant's other guests.
  size_t MaxConnectionsOfOneGuest() const;

  // Room for one connection. One that is inspected needs more descriptors, and a thread.
  StatusOr<Lease> Reserve(const std::string& tenant, bool inspected);

 private:
  const EgressOptions options_;
  Shares* const shares_;
};

}  // namespace snapvm::server
