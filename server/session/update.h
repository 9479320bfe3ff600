// What UpdateSession does to a session's description.
#pragma once

#include "base/status.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm::server {

// Applies its settings and labels, and puts its size into `pending_machine`. After a failure,
// `session` may be half changed.
Status ApplyUpdate(v1::Session& session, const v1::UpdateSessionRequest& update);

// The size that a cold boot would give the session.
v1::Machine MachineAfterBoot(const v1::Session& session);

}  // namespace snapvm::server
