// Which daemon may add to a session's record. Session::Release and Session::Own give the order of
// the steps; these are their decisions on what a bucket says.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/sharing/ledger.h"

namespace snapvm::server {

struct Context;

// What a push has of one session.
struct Offer {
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
StatusOr<std::optional<records::SharedSession>> JudgeOffer(
    const Offer& offer, const std::optional<records::SharedSession>& theirs, bool follows);

// SESSION_ELSEWHERE unless this daemon may claim its released copy of a session.
Status JudgeClaim(const records::Session& ours,
                  const std::optional<records::SharedSession>& theirs);

// What a copy's claims become before an attempt, which uses the last. That one is new, so that a
// copy of the daemon's home cannot pass for the winner.
std::vector<std::string> ClaimsForAttempt(const records::Session& ours,
                                          const records::SharedSession& theirs);

// Claims a session in its bucket, once `remember` has made those claims durable. After a failure
// the claim may have been made, and can be again.
Status ClaimInBucket(Context& context, records::Session session,
                     const std::function<Status(const std::vector<std::string>&)>& remember);

// Whether the bucket, as far as this daemon has seen, may have its released copy as the owner.
StatusOr<bool> MayStillOwn(Context& context, const records::Session& session);

}  // namespace snapvm::server
