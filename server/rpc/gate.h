// The part of the gate that stands on the TCP port.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/core/context.h"

namespace grpc {
class ServerBuilder;
class AuthMetadataProcessor;
}  // namespace grpc

namespace snapvm::server::rpc {

// Turns away a call whose token is not in force before any of its messages is read. It also covers
// the services that gRPC itself provides. Only a health check that carries no token passes without.
std::shared_ptr<grpc::AuthMetadataProcessor> MakeTokenCheck(Context& context);

// Is told of each call that carries a good token. `peer` is HOST:PORT, if it came over TCP.
using CallNoter = std::function<void(const std::string& peer, const std::string& token)>;

// Has every call take one of its token's share of calls, and be refused past it.
void CountCalls(grpc::ServerBuilder& builder, Context& context, CallNoter note);

}  // namespace snapvm::server::rpc
