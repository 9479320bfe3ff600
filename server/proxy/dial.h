// Reaching the server of an inspected request.
#pragma once

#include <functional>
#include <string>

#include "server/net/connection_policy.h"
#include "server/net/options.h"
#include "server/proxy/stream.h"

namespace snapvm::server::proxy {

// Looks the name up, and tries in turn the addresses that `may_dial` agrees to. Fails as
// Alarm::Check, with PERMISSION_DENIED if it agrees to none, or with UNAVAILABLE.
StatusOr<Fd> Dial(const EgressOptions& options, const Destination& destination,
                  const Poller& poller,
                  const std::function<bool(const std::string& address)>& may_dial);

}  // namespace snapvm::server::proxy
