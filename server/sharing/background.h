// What a daemon does with its remotes unasked: it fetches what has yet to arrive, and pushes the
// sessions that are set to push themselves.
#pragma once

#include "server/session/registry.h"

namespace snapvm::server {

// `changes` with the bucket that its `push_to` names, if the caller may ask for that.
StatusOr<v1::SessionSettings> ResolvePushSetting(Context& context, const Caller& caller,
                                                 v1::SessionSettings changes);

// Does both at once, and again after each `interval`, until the daemon is stopping. Releasing the
// lease then waits for that.
Lease StartRemoteChores(Sessions& sessions, Duration interval);

// For a daemon that has paused its sessions and is about to stop. It gives up after a short time,
// and the next daemon does the rest.
void PushBeforeStopping(Sessions& sessions);

}  // namespace snapvm::server
