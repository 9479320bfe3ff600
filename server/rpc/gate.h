// The part of the gate that stands on the TCP port.
#pragma once

#include <memory>

#include "server/context.h"

namespace grpc {
class AuthMetadataProcessor;
}

namespace snapvm::server::rpc {

// Turns away a call whose token is not in force before any of its messages is read. It also covers
// the services that gRPC itself provides. Only a health check that carries no token passes without.
std::shared_ptr<grpc::AuthMetadataProcessor> MakeTokenCheck(Context& context);

}  // namespace snapvm::server::rpc
