// Every table of the daemon, beside those of snapshot/catalog.h. A table whose records name pages
// must also be visited in roots.cc.
#pragma once

#include "snapshot/catalog.h"
#include "snapvm/store/v1/access.pb.h"
#include "snapvm/store/v1/chain.pb.h"
#include "snapvm/store/v1/grants.pb.h"
#include "snapvm/store/v1/hints.pb.h"
#include "snapvm/store/v1/remote.pb.h"
#include "snapvm/store/v1/secret.pb.h"
#include "snapvm/v1/hold.pb.h"

namespace snapvm::server {

namespace records = ::snapvm::store::v1;

using LinkTable = snapshot::Table<records::Link>;

// Each is followed by what its keys are made of. Among sessions of one name, the latest is first.
inline constexpr LinkTable kRemovedSessions{"session-removed/"};          // name, ~time, id
inline constexpr LinkTable kImportedSessions{"session-imported/"};        // name, ~time, id
inline constexpr LinkTable kOwnedRemovedSessions{"session-removed-of/"};  // owner, and the same
// What an admin has destroyed, and the store's files may still hold.
inline constexpr LinkTable kScrubs{"scrub/"};  // id of a session, a snapshot or an image
// Both ways between a session and the snapshots that it names but that were not taken of it.
inline constexpr LinkTable kReferrers{"borrower/"};   // snapshot id, session id
inline constexpr LinkTable kReferences{"borrowed/"};  // session id, snapshot id
// Sessions of which all that is left must go: purged ones, and throw-away copies.
inline constexpr LinkTable kErasures{"erasure/"};  // session id
// Sessions that push themselves, and have grown since they last did.
inline constexpr LinkTable kUnpushed{"unpushed/"};  // session id
// Imported sessions that were released copies, and since when. They are purged as removed ones are.
inline constexpr snapshot::Table<google::protobuf::Timestamp> kGivenUp{"session-given-up/"};  // id

// Live sessions that end by themselves. A row of the first may have been renewed since.
inline constexpr LinkTable kLifetimes{"session-lifetime/"};  // expiry in seconds, session id
inline constexpr LinkTable kLeases{"session-lease/"};        // session id; the link is CALLER/LEASE
// The snapshot in which a build left its layers. It may be gone.
inline constexpr LinkTable kBuildCaches{"build-cache/"};  // caller, hash of the key

inline constexpr snapshot::Table<records::Seal> kChain{"chain/"};  // record id, sequence
// One record, with an empty key, whose `id` is the head of the daemon's own record.
inline constexpr snapshot::Table<records::Link> kDaemonHead{"daemon-head"};

inline constexpr snapshot::Table<v1::Hold> kHolds{"hold/"};  // session id, holder

inline constexpr snapshot::Table<v1::Policy> kPolicies{"policy/"};              // session id
inline constexpr snapshot::Table<records::Decisions> kDecisions{"decisions/"};  // session id

inline constexpr snapshot::Table<records::Token> kTokens{"token/"};              // name
inline constexpr snapshot::Table<records::Link> kTokenSecrets{"token-secret/"};  // secret's hash
inline constexpr snapshot::Table<records::ScopedTokens> kScopedTokens{"token-scoped/"};  // session

inline constexpr snapshot::Table<records::StoredBytes> kStoredBytes{"stored-bytes/"};  // token

inline constexpr snapshot::Table<records::Secret> kSecrets{"secret/"};  // name

inline constexpr snapshot::Table<records::Remote> kRemotes{"remote/"};  // name
inline constexpr snapshot::Table<records::Arrival> kArrivals{
    "arrival/"};  // bucket id, rank, random

// Each key begins with the bucket's id, and goes on with what is named here.
inline constexpr snapshot::Table<records::Place> kPlaces{"bucket-object/"};       // id, in bytes
inline constexpr snapshot::Table<records::Segment> kSegments{"bucket-segment/"};  // session, first
inline constexpr snapshot::Table<records::SharedSession> kSharedSessions{"bucket-session/"};  // id
inline constexpr snapshot::Table<records::SharedSnapshot> kSharedSnapshots{"bucket-snapshot/"};
// The snapshot that was last given a name, and may have lost it since.
inline constexpr snapshot::Table<records::Link> kSharedNames{"bucket-name/"};           // name
inline constexpr snapshot::Table<records::SharedImage> kSharedImages{"bucket-image/"};  // name

// One record, with an empty key.
inline constexpr snapshot::Table<records::RestoreHints> kHints{"hints"};

}  // namespace snapvm::server
