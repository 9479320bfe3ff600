// What takes over a connection whose requests must be read.
#pragma once

#include <memory>
#include <optional>

#include "base/fd.h"
#include "server/net/connection_policy.h"

namespace snapvm::server::net {

struct EgressDeps;

// Destruction stops it soon, and waits for that. Thread-safe.
class Inspection {
 public:
  virtual ~Inspection() = default;

  // What the policy now has against the request that is under way, if anything. Quick.
  virtual std::optional<NetworkVerdict> PolicyViolation() = 0;

  // The guest has closed its side, though its last bytes may still wait to be read. Quick.
  virtual void NoteGuestFinished() = 0;
};

// Thread-safe.
class Inspector {
 public:
  virtual ~Inspector() = default;

  // `guest` is a socket that carries the connection's bytes. `deps` outlives the result.
  virtual StatusOr<std::unique_ptr<Inspection>> Inspect(const EgressDeps& deps,
                                                        const Destination& destination,
                                                        Fd guest) = 0;
};

}  // namespace snapvm::server::net
