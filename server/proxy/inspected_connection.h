// The thread of an inspected connection, which takes the guest's requests one at a time.
#pragma once

#include <memory>
#include <optional>

#include "server/net/egress_deps.h"
#include "server/proxy/client.h"

namespace snapvm::server::proxy {

// Where one connection's answers come from.
class Answerer {
 public:
  virtual ~Answerer() = default;

  // Unless it ends an answer, the connection is closed after what it has queued.
  virtual void Answer(Client& client, const Request& request) = 0;

  // As Inspection::Objection, and so on another thread.
  virtual std::optional<Ruling> Objection() { return std::nullopt; }
};

// For Inspector::Inspect. What is not a request that CheckRequest passes is refused here.
StatusOr<std::unique_ptr<egress::Inspection>> StartConversation(const Tls& tls,
                                                                const egress::Outside& outside,
                                                                const Destination& destination,
                                                                Fd guest,
                                                                std::unique_ptr<Answerer> answerer);

}  // namespace snapvm::server::proxy
