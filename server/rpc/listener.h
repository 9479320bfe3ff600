// The API's listening end.
#pragma once

#include <memory>
#include <string>

#include "server/access/listen_config.h"
#include "server/session/registry.h"
#include "snapvm/v1/daemon.pb.h"

namespace snapvm::server::rpc {

// Destruction gives calls in progress a moment to end, cancels the rest, and waits for them.
class Listener {
 public:
  // Listens on the socket in `home`, and on the port that `doors` may have.
  static StatusOr<std::unique_ptr<Listener>> Start(const std::string& home, const Doors& doors,
                                                   Sessions& sessions, const v1::Daemon& daemon);
  virtual ~Listener() = default;

  // From now on, health checks are told NOT_SERVING.
  virtual void ReportStopping() = 0;
};

}  // namespace snapvm::server::rpc
