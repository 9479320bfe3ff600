// What all parts of one daemon share.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "proto/errors.h"
#include "server/access/quotas.h"
#include "server/access/stored_bytes.h"
#include "server/access/tokens.h"
#include "server/core/locks.h"
#include "server/core/metrics.h"
#include "server/core/shares.h"
#include "server/core/threads.h"
#include "server/machine/capacity.h"
#include "snapshot/catalog.h"
#include "snapvm/v1/session.pb.h"
#include "snapvm/v1/store.pb.h"
#include "vmm/vm.h"

namespace snapvm::server {

namespace records = ::snapvm::store::v1;

class Approvals;
class DiskReaders;
class Egress;
class HelperLauncher;
class Notary;
class Remotes;
class Vault;

namespace proxy {
class Tls;
}

inline constexpr char kStoreFolder[] = "store";  // In the home.

// How long a call waits for another that holds what it needs.
inline constexpr std::chrono::minutes kMaxWait(10);

struct Context {
  snapshot::Volumes& volumes;
  snapshot::Catalog& catalog;
  vmm::Vmm& vmm;
  const std::string scratch_directory;
  const Duration hang_timeout;
  const uint64_t output_cap_bytes;
  const uint64_t store_memory_bytes;

  Capacity capacity;
  const v1::Jail jail;  // Of every VM.
  const v1::Retention retention;
  Remotes* remotes = nullptr;
  std::shared_ptr<Notary> notary;
  std::shared_ptr<Egress> egress;
  std::shared_ptr<const proxy::Tls> tls;
  std::shared_ptr<Vault> secrets;
  std::shared_ptr<Approvals> approvals;
  std::shared_ptr<HelperLauncher> helpers;
  std::shared_ptr<DiskReaders> disk_readers;
  Metrics metrics;
  Tokens tokens{*this};
  Quotas quotas{catalog};
  StoredBytes stored_bytes{*this};
  Shares shares;
  Claims claims;
  std::atomic<bool> stopping = false;
  Threads threads;
};

inline Status ShuttingDown() {
  return Error(v1::DAEMON_UNAVAILABLE, "the daemon is shutting down");
}

}  // namespace snapvm::server
