// Where a daemon listens.
#pragma once

#include <string>

#include "base/fd.h"

namespace snapvm::sdk {

class Endpoint {
 public:
  // See ClientOptions for the order in which these and the environment count.
  static StatusOr<Endpoint> Resolve(const std::string& address, const std::string& home);

  // "unix:PATH".
  const std::string& address() const { return address_; }

  // A non-blocking socket. The client connects by itself, and not through gRPC, to learn at once
  // and exactly why it cannot. DAEMON_UNAVAILABLE if no daemon is there.
  StatusOr<Fd> Connect() const;

 private:
  Endpoint(const std::string& path, std::string home);

  std::string address_;
  std::string home_;  // Empty if an address was given.
};

}  // namespace snapvm::sdk
