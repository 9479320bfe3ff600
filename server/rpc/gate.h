// The way in for every call: who is calling, whether they may, and what they are told on failure.
#pragma once

#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <string>

#include "server/access/scoped_tokens.h"
#include "server/core/caller.h"
#include "server/core/metrics.h"
#include "server/core/shares.h"
#include "server/core/shutdown.h"

namespace grpc {
class AuthMetadataProcessor;
class ServerBuilder;
}  // namespace grpc

namespace snapvm::server::rpc {

using Call = grpc::ServerContext;

// Thread-safe.
class Gate {
 public:
  using Body = std::function<Status(const Caller&)>;
  // Is told of each call that carries a good token. `peer` is HOST:PORT, if it came over TCP.
  using CallListener = std::function<void(const std::string& peer, const std::string& token)>;

  Gate(ScopedTokens& tokens, Pool& calls, Metrics& metrics, const ShutdownFlag& shutdown)
      : tokens_(tokens), calls_(calls), metrics_(metrics), shutdown_(shutdown) {}

  const ShutdownFlag& shutdown() const { return shutdown_; }

  // Runs a handler's body if the caller is known and its role allows the method, which the type of
  // the request tells. Nothing else makes a Caller of a client, or gRPC's status of ours.
  grpc::Status Handle(Call* call, const google::protobuf::Descriptor& request, const Body& body);

  // The same for a call with one request, which must also lie within the caller's scope.
  grpc::Status Handle(Call* call, const google::protobuf::Message& request, const Body& body);

  // For the TCP port and the token socket: turns away a call whose token is not in force before any
  // of its messages is read. It also covers the services that gRPC itself provides. Only a health
  // check that carries no token passes without.
  std::shared_ptr<grpc::AuthMetadataProcessor> MakeTokenCheck();

  // Has every call take one of its token's share of calls, and be refused past it.
  void CountCalls(grpc::ServerBuilder& builder, CallListener listener);

 private:
  ScopedTokens& tokens_;
  Pool& calls_;
  Metrics& metrics_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server::rpc
