// What a session's state allows, judged from its record alone.
#pragma once

#include <string_view>

#include "server/core/caller.h"
#include "server/records/tables.h"

namespace snapvm::server {

// A record as clients should see it when its session is not in memory: RUNNING then means that the
// daemon died.
v1::Session DescribeStored(const records::Session& record);

// What a call that would change a removed session fails with.
Status RemovedError(const v1::Session& session);

// What a call that needs the guest of a failed session fails with.
Status FailedError(const v1::Session& session, std::string_view cause);

// Whether the session takes changes at all: it is neither removed nor imported.
Status CheckLive(const v1::Session& session);

// NOT_PERMITTED if an admin has paused the session, and the caller is an agent.
Status CheckNotPausedAgainst(const Caller& caller, const v1::Session& session);

// Whether it has `pause_at_ttl`, and has been paused by that or on request.
bool HasTtlStopped(const v1::Session& session);

// Refuses a throw-away copy what would keep its state or outlast it.
Status CheckNotThrowAway(const v1::Session& session);

}  // namespace snapvm::server
