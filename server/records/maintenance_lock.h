// Work on the whole store, of which one of each kind runs at a time.
#pragma once

#include <chrono>
#include <optional>
#include <utility>

#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/database.h"
#include "storage/upkeep.h"

namespace snapvm::server {

// `kind` is kCollection or kCheck.
inline StatusOr<Lease> LockMaintenance(Database& db, LockKind kind,
                                       const storage::Progress& progress) {
  const char* noun = kind == LockKind::kCollection ? "collection" : "check";
  for (const Deadline deadline = After(kMaxWait); Clock::now() < deadline;) {
    std::optional<Lease> lock =
        db.locks().LockExclusive({kind}, After(std::chrono::milliseconds(100)));
    if (lock) return *std::move(lock);
    RETURN_IF_ERROR(progress(Cat("Waiting for another ", noun), 0, 0));
  }
  return Error(v1::SESSION_BUSY, Cat("another ", noun, " is under way; try again when it ends"));
}

}  // namespace snapvm::server
