// The thread of an inspected connection, which takes the guest's requests one at a time.
#pragma once

#include <memory>
#include <optional>

#include "server/net/egress_deps.h"
#include "server/proxy/client.h"

namespace snapvm::server::proxy {

// Where one connection's answers come from.
class Responder {
 public:
  virtual ~Responder() = default;

  // Unless it ends an answer, the connection is closed after what it has queued.
  virtual void Answer(Client& client, const Request& request) = 0;

  // As Inspection::PolicyViolation, and so on another thread.
  virtual std::optional<NetworkVerdict> PolicyViolation() { return std::nullopt; }
};

// For Inspector::Inspect. What is not a request that CheckRequest passes is refused here.
StatusOr<std::unique_ptr<net::Inspection>> StartInspection(const Tls& tls,
                                                           const net::EgressDeps& deps,
                                                           const Destination& destination, Fd guest,
                                                           std::unique_ptr<Responder> responder);

}  // namespace snapvm::server::proxy
