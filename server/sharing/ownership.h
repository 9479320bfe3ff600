// Which daemon may add to a session's record. SessionSharing gives the order of
// the steps; these are their decisions on what a bucket says.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/records/tables.h"

namespace snapvm::server {

// What a push has of one session.
struct PushOffer {
  enum class Role {
    kCopy,     // It adds entries, where nobody else owns the session.
    kOwn,      // It also makes or keeps this daemon the owner.
    kRelease,  // It hands in the last entries, and lets any daemon claim it.
    kEnd,      // The session has been removed.
    kLeave,    // A copy, of a session that another bucket now says who owns.
  };

  v1::RemoteItem item;              // Its kind is not set.
  std::vector<std::string> claims;  // Those of this daemon's copy.
  Role role = Role::kCopy;
};

// What the bucket should say after the offer, or nothing if that is what it says. SESSION_ELSEWHERE
// if the offer cannot be taken. `follows` is whether this daemon's record has the bucket's head.
StatusOr<std::optional<records::SharedSession>> CheckOffer(
    const PushOffer& offer, const std::optional<records::SharedSession>& theirs, bool follows);

// SESSION_ELSEWHERE unless this daemon may claim its released copy of a session.
Status CheckClaim(const records::Session& ours,
                  const std::optional<records::SharedSession>& theirs);

// What a copy's claims become before an attempt, which uses the last. That one is new, so that a
// copy of the daemon's home cannot pass for the winner.
std::vector<std::string> ClaimsForAttempt(const records::Session& ours,
                                          const records::SharedSession& theirs);

}  // namespace snapvm::server
