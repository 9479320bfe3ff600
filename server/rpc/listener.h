// The API's listening end.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string>
#include <vector>

#include "server/access/listen_config.h"
#include "server/core/shares.h"
#include "server/rpc/gate.h"

namespace snapvm::server::rpc {

using Services = std::vector<std::shared_ptr<grpc::Service>>;

// Destruction gives calls in progress a moment to end, cancels the rest, and waits for them.
class Listener {
 public:
  // Listens on the socket in `home`, and on the token socket and the port that `listen` may have.
  static StatusOr<std::unique_ptr<Listener>> Start(const std::string& home,
                                                   const ListenConfig& listen, const Shares& shares,
                                                   Gate& gate, Services services);
  virtual ~Listener() = default;

  // From now on, health checks are told NOT_SERVING.
  virtual void ReportStopping() = 0;
};

}  // namespace snapvm::server::rpc
