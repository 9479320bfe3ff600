// What the gateway itself says at a preview's address.
#pragma once

#include <string>

#include "clients/gateway/call.h"
#include "clients/gateway/preview/visit.h"

namespace snapvm::gateway::preview {

// Whether the daemon has turned a token down for this session or port.
bool IsRefusal(const Status& status);

// Reports a failure in E2B's words: as JSON, or to a browser as a page. The daemon's own message is
// left out, since a visitor may be a stranger.
Status RespondFailure(Call& call, const Visit& visit, const Status& failure);

// A page that goes on to `target` at once, by a request of the preview's own origin.
Status RespondOnward(Call& call, const Visit& visit, const std::string& target);

// A failure that is the gateway's own, and whose message any visitor may read.
Status ForVisitor(Status failure);

}  // namespace snapvm::gateway::preview
