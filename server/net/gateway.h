// All that a guest's network device leads to. The guest's packets end here, in the daemon: none is
// forwarded, and the host's kernel never sees one. What the policy allows, the daemon then does
// itself, over sockets of its own. So whatever fails, the guest is left with no network.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::server::net {

struct EgressDeps;

// What a guest is called until it becomes a session. It goes on resolving, since the programs of an
// image's start command may have noted it.
inline constexpr char kBootHostName[] = "snapvm";

// Destruction stops it. Thread-safe.
class Gateway {
 public:
  // `link` is from Vm::TakeNetworkSocket, and `saved` is empty or from Save. The guest's packets
  // wait until Open, of which only the first call counts.
  static StatusOr<std::unique_ptr<Gateway>> Make(Fd link, std::string_view saved);

  virtual ~Gateway() = default;

  virtual void Open(const EgressDeps& deps) = 0;

  // Until Open, refuses all that the guest tries, and keeps no record of it.
  virtual void Isolate() = 0;

  // The guest's own name, which resolves whatever the policy says.
  virtual void SetHostName(std::string_view name) = 0;

  // For a guest that is probably about to end: ends its connections, with `detail` on record, and
  // has new ones wait a moment.
  virtual void Cut(std::string_view detail) = 0;

  // For a snapshot of the guest, which must be stopped.
  virtual std::string Save() = 0;

  // Ends all connections for good. Nothing of the EgressDeps is used after it returns.
  virtual void Stop() = 0;
};

}  // namespace snapvm::server::net
