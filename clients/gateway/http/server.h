// Accepts connections, and gives each a thread.
#pragma once

#include <optional>
#include <vector>

#include "clients/gateway/http/exchange.h"

namespace snapvm::gateway {

struct ServerOptions {
  std::vector<Fd> listeners;
  std::optional<TlsIdentity> tls;
  size_t max_connections = 0;
  // The server stops when this becomes readable.
  int stop_fd = -1;
};

// After the stop, requests in progress get a few seconds, to finish. Their
// threads may outlive this call, so `handler` must own what it uses.
Status RunServer(ServerOptions options, Exchange::Handler handler);

}  // namespace snapvm::gateway
