// Serves the daemon's metrics over HTTP, for Prometheus.
#pragma once

#include "base/host_port.h"
#include "server/core/lease.h"

namespace snapvm::server {

class Sessions;

// Answers GET /metrics at `address` while the lease is held.
StatusOr<Lease> ServeMetrics(const HostPort& address, Sessions& sessions);

}  // namespace snapvm::server
