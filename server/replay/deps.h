// What a replay needs of the daemon.
#pragma once

#include "server/access/quotas.h"
#include "server/access/stored_bytes.h"
#include "server/access/vault.h"
#include "server/core/shutdown.h"
#include "server/disk/readers.h"
#include "server/machine/launcher.h"
#include "server/net/egress.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"

namespace snapvm::server {

// For the copies that a replay runs, which are no sessions.
struct ReplayDeps {
  Database& db;
  GuestLauncher& launcher;
  Quotas& quotas;
  StoredBytes& stored_bytes;
  Egress& egress;
  const proxy::Tls& tls;
  const Vault& vault;
  DiskReaders& disk_readers;
  const ShutdownFlag& shutdown;
};

}  // namespace snapvm::server
