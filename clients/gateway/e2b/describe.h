// What E2B's API says of a sandbox.
#pragma once

#include <string>

#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway {

// The session that the route's first capture names. NOT_FOUND unless it is live.
StatusOr<v1::Session> FindSandbox(const Call& call, const Caller& caller);

// An entry of a list.
Json ListedSandbox(const v1::Session& session);

// The same, with its network and its life cycle.
Json SandboxDetail(const v1::Session& session, const Config& config);

// The answer to a call that starts or connects to a sandbox. It has the sandbox's tokens, which
// this has the daemon issue.
StatusOr<Json> SandboxAccess(const Client& daemon, const v1::Session& session,
                             const Config& config);

// If it was made with allowPublicTraffic, opens its ports to all who know its id, for a limited
// time.
Status PublishPorts(const Client& daemon, const v1::Session& session);

}  // namespace snapvm::gateway
