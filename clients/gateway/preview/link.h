// Trades the token in a link for a cookie.
#pragma once

#include <optional>

#include "clients/gateway/call.h"
#include "clients/gateway/preview/visit.h"

namespace snapvm::gateway::preview {

// Answers the request if it is a part of that trade. Nothing if it is meant for the guest.
std::optional<Status> FollowLink(Call& call, const Visit& visit);

}  // namespace snapvm::gateway::preview
