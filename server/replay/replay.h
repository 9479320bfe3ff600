// Running a session's steps again, several at a time. docs/history.md says what that shows.
#pragma once

#include <functional>

#include "server/core/caller.h"
#include "server/replay/deps.h"
#include "server/session/registry.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::server {

// As ReplayService.Replay. No copy is left when it returns. Only this thread calls the functions.
Status Replay(const ReplayDeps& deps, SessionRegistry& sessions, const Caller& caller,
              const v1::ReplayRequest& request,
              const std::function<Status(const v1::ReplayResponse&)>& send,
              const vmm::Cancelled& cancelled);

}  // namespace snapvm::server
