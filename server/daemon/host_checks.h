// What the daemon needs of its host.
#pragma once

#include "server/daemon/options.h"
#include "snapvm/v1/daemon.pb.h"

namespace snapvm::server {

// Checks the host, and settles in `options.vmm` what the operator left open.
v1::Daemon CheckHost(Options& options);

// The first check that failed, with its remedy.
Status FirstFailure(const v1::Daemon& report);

}  // namespace snapvm::server
