// Which snapshots retention lets go, and letting them go.
#pragma once

#include <map>
#include <string>

#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/session/registry.h"
#include "snapvm/v1/store.pb.h"
#include "storage/upkeep.h"

namespace snapvm::server {

struct ExpiryPlan {
  enum class Cause { kAge, kCount, kSize, kAbandoned };
  struct Due {
    std::string session_id;  // Empty if it is abandoned.
    Cause cause;
  };

  v1::Retention retention;
  std::map<std::string, Due> snapshots;  // By id.
  bool more_due = false;
  bool over_limit = false;
};

// expiry_plan.cc

// What `max_store_bytes` is compared with.
uint64_t ObjectBytes(const storage::Store& store);

// Changes nothing. It reads only records, unless the store is over its size.
StatusOr<ExpiryPlan> PlanExpiry(Database& db, const v1::Retention& retention,
                                const storage::Progress& progress);

// Whether a session other than its own, or a request to keep it, stands in the way of its expiry.
StatusOr<bool> IsWanted(const snapshot::Records& records, const v1::Snapshot& snapshot);

// expiry.cc

// Removes the snapshots, each in one commit with the event that says so. Those that are in use, or
// no longer due, stay and are taken out of the plan.
Status Expire(Database& db, SessionRegistry& sessions, StoredBytes& stored_bytes,
              const Caller& caller, ExpiryPlan& plan, const storage::Progress& progress);

}  // namespace snapvm::server
