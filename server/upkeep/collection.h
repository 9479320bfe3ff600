// One whole garbage collection: expiry, deletion, and giving room back.
#pragma once

#include <utility>

#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/session/purge.h"
#include "server/session/registry.h"
#include "snapvm/v1/store.pb.h"
#include "storage/upkeep.h"

namespace snapvm::server {

// Thread-safe.
class GarbageCollector {
 public:
  GarbageCollector(Database& db, SessionRegistry& sessions, Purger& purger,
                   StoredBytes& stored_bytes, v1::Retention retention)
      : db_(db),
        sessions_(sessions),
        purger_(purger),
        stored_bytes_(stored_bytes),
        retention_(std::move(retention)) {}

  // The operator's.
  const v1::Retention& retention() const { return retention_; }

  // Limits that `request` leaves unset come from retention().
  StatusOr<v1::Collection> Collect(const Caller& caller, v1::CollectGarbageRequest request,
                                   const storage::Progress& progress);

 private:
  Database& db_;
  SessionRegistry& sessions_;
  Purger& purger_;
  StoredBytes& stored_bytes_;
  const v1::Retention retention_;
};

// `given`, checked, with what it leaves open taken from `usual`.
StatusOr<v1::Retention> CompleteRetention(const v1::Retention& given, v1::Retention usual);

}  // namespace snapvm::server
