// Audit holds. They are kept apart from their sessions' records, so that an imported session can
// have one, and so that an agent cannot read of its own.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"
#include "proto/errors.h"
#include "snapshot/catalog.h"
#include "snapvm/v1/hold.pb.h"

namespace snapvm::server {

// One of the session's holds, if it has any.
StatusOr<std::optional<v1::Hold>> FindHold(const snapshot::Records& records,
                                           const std::string& session_id);

// SESSION_HELD if it is. That stays true while the session's record is locked.
Status CheckNotHeld(const snapshot::Records& records, const std::string& session_id);

}  // namespace snapvm::server
