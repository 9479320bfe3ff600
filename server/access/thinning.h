// Thinning: settings under which a session takes fewer snapshots than by default, so that what it
// does between them is in no evidence.
#pragma once

#include <string>

#include "server/access/tokens.h"

namespace snapvm::server {

// NOT_PERMITTED if `changes` thin the snapshots of an agent's session, and no admin has allowed it.
Status CheckMayThin(const Tokens& tokens, const std::string& tenant,
                    const v1::SessionSettings& changes);

// Its settings, without their thinning if that is not allowed or the session is under an audit
// hold.
v1::SessionSettings SettingsInForce(const Tokens& tokens, const snapshot::Records& records,
                                    const v1::Session& session);

}  // namespace snapvm::server
