// The indexes through which removed and imported sessions are found, and purged without harm.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/catalog.h"

namespace snapvm::server {

using LinkTable = snapshot::Table<store::v1::Link>;

// Each is followed by what its keys are made of. Among sessions of one name, the latest is first.
inline constexpr LinkTable kRemovedSessions{"session-removed/"};          // name, ~time, id
inline constexpr LinkTable kImportedSessions{"session-imported/"};        // name, ~time, id
inline constexpr LinkTable kOwnedRemovedSessions{"session-removed-of/"};  // owner, and the same
// Both ways between a session and the snapshots that it names but that were not taken of it.
inline constexpr LinkTable kBorrowers{"borrower/"};  // snapshot id, session id
inline constexpr LinkTable kBorrowed{"borrowed/"};   // session id, snapshot id
// Sessions of which all that is left must go: purged ones, and throw-away copies.
inline constexpr LinkTable kErasures{"erasure/"};  // session id

// For the commit that removes `session`, which has its `remove_time`.
void FileRemoved(snapshot::Transaction& transaction, const v1::Session& session);

// For the commit that puts an imported session on record, with a name that CheckName has passed.
// `snapshots` are the ids of those that its record names and that were not taken of it.
// SESSION_BUSY if an earlier import of it is still being purged.
Status FileImported(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                    const v1::Session& session, const std::vector<std::string>& snapshots);

// Undoes the entry by name that either of those made.
Status Unfile(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
              const v1::Session& session);

// The id of the latest removed session of this name, or else of the latest imported one: a bundle
// must not stand in the way of our own evidence. With an `owner`, only its removed ones count.
StatusOr<std::optional<std::string>> FindArchived(const snapshot::Catalog& catalog,
                                                  const std::string& name,
                                                  const std::optional<std::string>& owner);

// Keeps a snapshot from being purged while the session is on record. The snapshot must be pinned.
void Borrow(snapshot::Transaction& transaction, const std::string& session_id,
            const std::string& snapshot_id);

}  // namespace snapvm::server
