// The ways in which an admin destroys evidence. Each goes on record first, and is refused under an
// audit hold. Only records are erased: the pages that they named go with the next collection.
#pragma once

#include <string>

#include "base/units.h"
#include "server/access/stored_bytes.h"
#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/session/registry.h"

namespace snapvm::server {

inline constexpr size_t kMaxPurgeReasonBytes = kKiB;

// Thread-safe.
class Purger {
 public:
  Purger(Database& db, SessionRegistry& sessions, StoredBytes& stored_bytes,
         const ShutdownFlag& shutdown)
      : db_(db), sessions_(sessions), stored_bytes_(stored_bytes), shutdown_(shutdown) {}

  // Says so in the record of each session that names the snapshot, and in the daemon's.
  // SNAPSHOT_IN_USE if a session or an image stands on it, or an imported session names it.
  Status DeleteSnapshot(const std::string& id, const Request& request);

  // Erases a removed or imported session, and says so in the daemon's record. Its snapshots go too,
  // but for those that other sessions or images name. What cannot go at once is left for
  // FinishErasure, and the session is gone all the same.
  Status PurgeSession(const std::string& id, const std::string& reason, const Request& request);

  // Erases a throw-away copy that has no guest. It was never evidence, so nothing says so.
  Status EraseCopy(const std::string& id);

  // Erases what is left of a session in kErasures whose own record has gone. It works in commits of
  // bounded size, and can be cut short at any point and called again.
  Status FinishErasure(const std::string& id);

 private:
  Status Finish(const std::string& id, Deadline locks_until);

  Database& db_;
  SessionRegistry& sessions_;
  StoredBytes& stored_bytes_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server
