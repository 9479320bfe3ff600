// A daemon in the test's own process, with no listener and no background work.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "server/daemon/daemon.h"
#include "server/daemon/options.h"
#include "server/helper/process.h"
#include "tests/support/no_vmm.h"

namespace snapvm::server {

// A small store, which may fill its volume.
inline Options TestOptions() {
  Options options;
  options.store_memory_bytes = storage::kMinStoreMemoryBytes / 3 * 4 + kKiB;
  options.store_reserve_bytes = 0;
  options.output_cap_bytes = kMiB;
  options.min_free_memory_bytes = 1;
  return options;
}

// Unless `host` says otherwise, it can start neither a guest nor a helper.
inline StatusOr<std::unique_ptr<Daemon>> OpenTestDaemon(const std::string& home,
                                                        Daemon::Host host = {},
                                                        const Options& options = TestOptions()) {
  if (host.vmm == nullptr) host.vmm = std::make_unique<NoVmm>();
  if (host.helpers == nullptr) host.helpers = std::make_shared<HelperLauncher>();
  return Daemon::Open(home, options, std::move(host));
}

}  // namespace snapvm::server
