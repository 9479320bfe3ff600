// Answers a session's inspected requests from their real servers, as far as its policy lets it.
// Nothing leaves the host for a request, not even a look-up, until that request is allowed.
#pragma once

#include <memory>

#include "server/net/inspector.h"
#include "server/proxy/request_policy.h"

namespace snapvm::server {
struct Context;
}

namespace snapvm::server::proxy {

// Both must outlive its inspections.
std::shared_ptr<egress::Inspector> MakeForwarder(Context& context, RequestWarden& warden);

}  // namespace snapvm::server::proxy
