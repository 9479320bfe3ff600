// Serves the daemon's metrics over HTTP, for Prometheus.
#pragma once

#include "base/host_port.h"
#include "server/core/lease.h"
#include "server/core/metrics.h"
#include "server/records/database.h"
#include "server/session/approvals.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Answers GET /metrics at `address` while the lease is held.
StatusOr<Lease> ServeMetrics(const HostPort& address, const Metrics& metrics, Database& db,
                             SessionRegistry& sessions, const Approvals& approvals);

}  // namespace snapvm::server
