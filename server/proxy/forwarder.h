// Answers a session's inspected requests from their real servers, as far as its policy lets it.
// Nothing leaves the host for a request, not even a look-up, until that request is allowed.
#pragma once

#include <memory>

#include "server/net/inspector.h"
#include "server/proxy/request_policy.h"
#include "server/proxy/tls.h"
#include "server/proxy/turn.h"
#include "snapshot/volume.h"

namespace snapvm::server::proxy {

// All must outlive its inspections.
std::shared_ptr<net::Inspector> MakeForwarder(snapshot::Volumes& volumes, const Tls& tls,
                                              RequestPolicy& policy, TurnKeeper& turns);

}  // namespace snapvm::server::proxy
