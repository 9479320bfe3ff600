// What one caller's machines may add up to.
#pragma once

#include <list>
#include <string>

#include "base/mutex.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "snapshot/catalog.h"

namespace snapvm::server {

// `wanted`, with the default for each field that is 0.
v1::Quota WithDefaults(v1::Quota wanted);

// What `count` machines of this size take.
v1::Quota ShareOf(const v1::Machine& machine, uint64_t count = 1);

// What a session takes more if it comes to have this size. A pending size counts as taken.
v1::Quota GrowthOf(const v1::Session& session, const v1::Machine& to);

// Thread-safe. It must outlive its leases.
class Quotas {
 public:
  explicit Quotas(const snapshot::Catalog& catalog) : catalog_(catalog) {}

  // Counts `share` against the caller while the lease is held: until the sessions are on record, or
  // for the whole life of a machine that never will be. QUOTA_EXCEEDED if it does not fit.
  StatusOr<Lease> Reserve(const Caller& caller, const v1::Quota& share);

  StatusOr<v1::Quota> UsageOf(const std::string& owner);

 private:
  StatusOr<v1::Quota> UsageLocked(const std::string& owner) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const snapshot::Catalog& catalog_;
  Mutex mutex_;
  std::list<std::pair<std::string, v1::Quota>> reserved_
      ABSL_GUARDED_BY(mutex_);  // With the owner's name.
};

}  // namespace snapvm::server
