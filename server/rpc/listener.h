// The API's listening end.
#pragma once

#include <memory>
#include <string>

#include "server/sessions.h"
#include "snapvm/v1/daemon.pb.h"

namespace snapvm::server::rpc {

// Destruction gives calls in progress a moment to end, cancels the rest, and waits for them.
class Listener {
 public:
  static StatusOr<std::unique_ptr<Listener>> Start(const std::string& address, Sessions& sessions,
                                                   const v1::Daemon& daemon);
  virtual ~Listener() = default;
};

}  // namespace snapvm::server::rpc
