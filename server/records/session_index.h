// The indexes through which removed and imported sessions are found, and purged without harm.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/core/context.h"

namespace snapvm::server {

using LinkTable = snapshot::Table<store::v1::Link>;

// Each is followed by what its keys are made of. Among sessions of one name, the latest is first.
inline constexpr LinkTable kRemovedSessions{"session-removed/"};          // name, ~time, id
inline constexpr LinkTable kImportedSessions{"session-imported/"};        // name, ~time, id
inline constexpr LinkTable kOwnedRemovedSessions{"session-removed-of/"};  // owner, and the same
// What an admin has destroyed, and the store's files may still hold.
inline constexpr LinkTable kScrubs{"scrub/"};  // id of a session, a snapshot or an image
// Both ways between a session and the snapshots that it names but that were not taken of it.
inline constexpr LinkTable kBorrowers{"borrower/"};  // snapshot id, session id
inline constexpr LinkTable kBorrowed{"borrowed/"};   // session id, snapshot id
// Sessions of which all that is left must go: purged ones, and throw-away copies.
inline constexpr LinkTable kErasures{"erasure/"};  // session id

// Sessions that push themselves, and have grown since they last did.
inline constexpr LinkTable kUnpushed{"unpushed/"};  // session id

// Imported sessions that were released copies, and since when. They are purged as removed ones are.
inline constexpr snapshot::Table<google::protobuf::Timestamp> kGivenUp{"session-given-up/"};  // id

// Whether this daemon may not add to the session's record, nor take away what it names.
inline bool IsAnothers(const v1::Session& session) {
  return session.state() == v1::Session::IMPORTED || session.released();
}

// Gives a session its name, and its place among its owner's; and takes both away.
void FileLive(snapshot::Transaction& transaction, const v1::Session& session);
void UnfileLive(snapshot::Transaction& transaction, const v1::Session& session);

// SESSION_BUSY if an earlier copy of it is still being purged.
Status CheckNotBeingErased(const snapshot::Catalog& catalog, const v1::Session& session);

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

// Keeps apart all that erases a session's evidence, holds it, or adds to a removed or imported
// one's. Its holder may wait to pin a snapshot, so whoever has seized one must not wait for this.
StatusOr<Lease> ClaimRecord(Context& context, const std::string& id,
                            Deadline deadline = After(kMaxWait));

// The ids in the first `limit` links whose keys begin with `owner`.
StatusOr<std::vector<std::string>> LinkedIds(const snapshot::Records& records, LinkTable table,
                                             const std::string& owner, size_t limit = SIZE_MAX);

// The ids of the snapshots that images were made of, or have been booted to.
StatusOr<std::set<std::string>> SnapshotsOfImages(const snapshot::Records& records);

}  // namespace snapvm::server
