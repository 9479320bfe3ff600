// The indexes through which removed and imported sessions are found, and purged without harm.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/database.h"
#include "server/records/tables.h"

namespace snapvm::server {

// Whether this daemon may not add to the session's record, nor take away what it names.
inline bool IsForeign(const v1::Session& session) {
  return session.state() == v1::Session::IMPORTED || session.released();
}

// Gives a session its name, and its place among its owner's; and takes both away.
void IndexLive(snapshot::Transaction& transaction, const v1::Session& session);
void UnindexLive(snapshot::Transaction& transaction, const v1::Session& session);

// SESSION_BUSY if an earlier copy of it is still being purged.
Status CheckNotBeingErased(const snapshot::Catalog& catalog, const v1::Session& session);

// For the commit that removes `session`, which has its `remove_time`.
void IndexRemoved(snapshot::Transaction& transaction, const v1::Session& session);

// For the commit that puts an imported session on record, with a name that CheckName has passed.
// `snapshots` are the ids of those that its record names and that were not taken of it.
// SESSION_BUSY if an earlier import of it is still being purged.
Status IndexImported(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                     const v1::Session& session, const std::vector<std::string>& snapshots);

// Undoes the entry by name that either of those made.
Status UnindexArchived(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                       const v1::Session& session);

// The id of the latest removed session of this name, or else of the latest imported one: a bundle
// must not stand in the way of our own evidence. With an `owner`, only its removed ones count.
StatusOr<std::optional<std::string>> FindArchived(const snapshot::Catalog& catalog,
                                                  const std::string& name,
                                                  const std::optional<std::string>& owner);

// Keeps a snapshot from being purged while the session is on record. The snapshot must be locked.
void AddReference(snapshot::Transaction& transaction, const std::string& session_id,
                  const std::string& snapshot_id);

// Excludes all else that erases a session's evidence, places a hold on it, or adds to a removed or
// imported one's.
StatusOr<Lease> LockRecord(Database& db, const std::string& id,
                           Deadline deadline = After(kMaxWait));

// The ids in the first `limit` links whose keys begin with `owner`.
StatusOr<std::vector<std::string>> LinkedIds(const snapshot::Records& records, LinkTable table,
                                             const std::string& owner, size_t limit = SIZE_MAX);

// The ids of the snapshots that images were made of, or have been booted to.
StatusOr<std::set<std::string>> SnapshotsOfImages(const snapshot::Records& records);

// Turns a released session into an imported one, which has no name and no policy in force.
Status MakeReadOnly(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                    records::Session& record);

// Erases a session's policy, and the approvers' decisions that stand for it.
void ErasePolicy(snapshot::Transaction& transaction, const std::string& session_id);

}  // namespace snapvm::server
