// What a daemon does with its remotes unasked: it fetches what has yet to arrive, and pushes the
// sessions that are set to push themselves.
#pragma once

#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {

// Thread-safe.
class BackgroundTransfers {
 public:
  BackgroundTransfers(Database& db, SessionRegistry& sessions, Remotes& remotes,
                      ArrivalFetcher& fetcher, const ShutdownFlag& shutdown)
      : db_(db), sessions_(sessions), remotes_(remotes), fetcher_(fetcher), shutdown_(shutdown) {}

  // Does both at once, and again after each `interval`, until the daemon is stopping. Releasing the
  // lease then waits for that.
  Lease Start(Duration interval);

  // For a daemon that has paused its sessions and is about to stop. It gives up after a short time,
  // and the next daemon does the rest.
  void PushBeforeStopping();

 private:
  Status PushAllDue(const storage::Progress& progress);

  Database& db_;
  SessionRegistry& sessions_;
  Remotes& remotes_;
  ArrivalFetcher& fetcher_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server
