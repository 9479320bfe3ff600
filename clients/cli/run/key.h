// Gets an agent's key into the daemon, as a secret.
#pragma once

#include "base/status.h"
#include "clients/cli/run/profile.h"
#include "snapvm/client.h"

namespace snapvm::cli {

// Adds one of the profile's secrets to `request`, as an exclusive one. If the daemon has none for
// the endpoint, first stores one from its variable, or asks for it. Never changes a stored secret,
// which other sessions may be using.
Status GrantKey(const Client& client, const Profile& profile, v1::CreateSessionRequest& request);

}  // namespace snapvm::cli
