// Sessions that end by themselves: at the end of their `ttl`, or of a client's lease.
#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include "base/mutex.h"
#include "proto/times.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "server/records/session_change.h"
#include "server/session/registry.h"

namespace snapvm::server {

// snapvm/v1/lease.proto says what a client's lease is. Thread-safe.
class Lifetimes {
 public:
  Lifetimes(Database& db, SessionRegistry& sessions, const ShutdownFlag& shutdown, Duration grace)
      : db_(db), sessions_(sessions), shutdown_(shutdown), grace_(grace) {}

  // The caller's lease does not run down while the result is held. An empty id holds nothing.
  StatusOr<Lease> Hold(const Caller& caller, const std::string& lease_id);

  // Puts the session on a lease that is held, or for an empty id on none.
  static void Assign(SessionChange& change, const Caller& caller, const std::string& lease_id);

  // Removes or pauses sessions for as long as the result is held. So that clients can come back
  // after a restart, no `ttl` or lease from before it ends in the first `grace`.
  StatusOr<Lease> Start(bool has_remote_clients);

 private:
  struct ClientLease {
    int holders = 0;
    Deadline end;  // If there are none.
  };

  bool HasEnded(const std::string& key) const;
  Status EndLeases(const std::stop_token& stop);
  Status EndLifetimes(const std::stop_token& stop);

  enum class Cause { kLease, kTtl };

  // Removes or pauses the session if `is_due` still says so.
  Status End(const std::string& id, Cause cause,
             const std::function<StatusOr<bool>(const v1::Session&)>& is_due);

  Database& db_;
  SessionRegistry& sessions_;
  const ShutdownFlag& shutdown_;
  const Duration grace_;
  const google::protobuf::Timestamp start_time_ = TimestampNow();

  // Only for the thread that Start makes. The rows of kLifetimes that wait, and until when.
  Deadline end_of_grace_;
  std::map<std::string, Deadline> put_off_;

  mutable Mutex mutex_;
  std::map<std::string, ClientLease> leases_ ABSL_GUARDED_BY(mutex_);  // By CALLER/LEASE.
};

}  // namespace snapvm::server
