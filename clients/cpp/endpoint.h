// A daemon's address, and the client's credentials for it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/host_port.h"
#include "clients/cpp/connection.h"

namespace snapvm {
struct ClientOptions;
}

namespace snapvm::sdk {

// TOKEN_INVALID unless a call can carry `token`. The message names it as `what`, and shows none of
// it.
Status CheckToken(std::string_view what, std::string_view token);

class Endpoint {
 public:
  // See ClientOptions for the order in which they and the environment count.
  static StatusOr<Endpoint> Resolve(const ClientOptions& options);

  // "unix:PATH" or "HOST:PORT".
  const std::string& address() const { return address_; }

  // Empty if none was given.
  const std::string& token() const { return token_; }

  // The client connects by itself, and not through gRPC, to learn at once and exactly why it
  // cannot. DAEMON_UNAVAILABLE if no daemon is there.
  StatusOr<std::shared_ptr<Connection>> Connect() const;

 private:
  Endpoint() = default;

  Status Locate(const ClientOptions& options);
  StatusOr<std::shared_ptr<Connection>> ConnectLocally() const;
  StatusOr<std::shared_ptr<Connection>> ConnectOverTls(const HostPort& name) const;

  std::string address_;
  std::string home_;  // Empty if an address was given.
  std::optional<HostPort> remote_;
  std::string token_;
  std::string ca_file_;
};

}  // namespace snapvm::sdk
