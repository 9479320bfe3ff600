// Refs: the ways in which a caller names a snapshot.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/records/snapshots.h"
#include "server/session/registry.h"
#include "server/session/session.h"

namespace snapvm::server {

// What a session's bare name stands for.
enum class RefTime {
  kPresent,  // A running session gets a new snapshot, if the caller may use it.
  kLatest,   // Its latest snapshot.
};

struct ResolvedRef {
  LockedSnapshot snapshot;
  // The session that the ref named or, failing that, the one that the snapshot was taken of.
  std::shared_ptr<Session> session;
  uint64_t step = 0;       // Of that session.
  bool bare_name = false;  // Whether the ref was that session's name or id, with no step.
};

// Finds only what the caller sees: a snapshot belongs to the session that it was taken of.
StatusOr<ResolvedRef> ResolveRef(Database& db, SessionRegistry& sessions, const Caller& caller,
                                 const std::string& ref, RefTime time);

}  // namespace snapvm::server
