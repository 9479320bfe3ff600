// What has been pulled, and whose pages have yet to arrive.
//
// A pull commits records that name objects which only the bucket has, and with them arrivals that
// name the same roots. While a remote has an arrival, the store fetches from it whatever is
// missing. An arrival is a root for collection, and goes only when all beneath it is durable here.
// So it also covers the snapshots that were taken meanwhile, whatever becomes of the one that was
// pulled.
#pragma once

#include <functional>

#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/records/database.h"
#include "server/sharing/remotes.h"
#include "snapshot/roots.h"

namespace snapvm::server {

// Collects the arrivals of one commit.
class Arrivals {
 public:
  // What is likely to run soon is fetched first.
  enum class Rank { kFirst, kLater };

  explicit Arrivals(Remote& remote) : remote_(remote) {}

  void Add(snapshot::Transaction& transaction, const snapshot::Roots& roots, Rank rank);

  // Runs the commit of that transaction.
  Status Commit(const std::function<Status()>& commit);

 private:
  Remote& remote_;
  uint64_t count_ = 0;
};

// Thread-safe.
class ArrivalFetcher {
 public:
  ArrivalFetcher(Database& db, Remotes& remotes, Threads& threads, const ShutdownFlag& shutdown)
      : db_(db), remotes_(remotes), threads_(threads), shutdown_(shutdown) {}

  // Returns when the remote has no arrival left that it had at the call. It fetches all that it can
  // before it fails for damage.
  Status FetchAll(const RemoteHandle& handle);

  // Does that on a thread of its own, so that one bucket's outage does not hold up another. Does
  // nothing if it is being done.
  void FetchInBackground(const std::shared_ptr<Remote>& remote);

 private:
  void FetchUnlessBusy(const std::shared_ptr<Remote>& remote);

  Database& db_;
  Remotes& remotes_;
  Threads& threads_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server
