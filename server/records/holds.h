// Audit holds. They are kept apart from their sessions' records, so that an imported session can
// have one, and so that an agent cannot read of its own.
#pragma once

#include <optional>
#include <string>

#include "server/session/registry.h"
#include "snapvm/v1/hold.pb.h"

namespace snapvm::server {

inline constexpr snapshot::Table<v1::Hold> kHolds{"hold/"};  // session id, holder

StatusOr<v1::Hold> PlaceHold(Sessions& sessions, const Caller& caller,
                             const v1::PlaceHoldRequest& request);

// Returns whether there was such a hold.
StatusOr<bool> ReleaseHold(Sessions& sessions, const Caller& caller,
                           const v1::ReleaseHoldRequest& request);

// One of the session's holds, if it has any.
StatusOr<std::optional<v1::Hold>> FindHold(const snapshot::Records& records,
                                           const std::string& session_id);

// SESSION_HELD if it is. That stays true while the session's record is claimed.
Status CheckNotHeld(const snapshot::Records& records, const std::string& session_id);

}  // namespace snapvm::server
