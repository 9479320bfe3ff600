// What a guest's network asks of its session's policy.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "server/core/lease.h"
#include "snapvm/v1/network.pb.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::server {

// Where a guest wants to connect to.
struct Destination {
  // A name in lower case with no final dot, or an address as inet_ntop writes it.
  std::string host;
  uint16_t port = 0;
};

struct NetworkVerdict {
  v1::Action action = v1::ACTION_DENY;
  // The fields of the same names in v1::Connection.
  v1::Connection::Refusal refusal = v1::Connection::NO_RULE;
  std::string rule;
  std::string detail;
  std::string approval_id;
  std::vector<std::string> tools;
  // For a connection that is allowed: whether its requests must be read.
  bool inspect = false;
};

// Each answer is by the policy, the approvals and the running tools of that instant. Thread-safe.
class ConnectionPolicy {
 public:
  virtual ~ConnectionPolicy() = default;

  // Allows a name if a connection to any of its ports would be allowed or asked about. Quick.
  virtual NetworkVerdict JudgeLookup(const std::string& name) const = 0;

  // Quick.
  virtual NetworkVerdict Judge(const Destination& destination) const = 0;

  // For a destination that is let through: whether `address`, which it leads to, may be dialled.
  // Allows or denies. Quick.
  virtual NetworkVerdict JudgeAddress(const Destination& destination,
                                      const std::string& address) const = 0;

  // For a destination that Judge wants asked about. Runs `decided` once, on any thread, with a
  // verdict that allows or denies. Ending the lease withdraws the question, and `decided` is not
  // run after that. Quick.
  virtual Lease Ask(const Destination& destination,
                    std::function<void(NetworkVerdict)> decided) = 0;

  // While the lease is held, runs `recheck` whenever answers may have narrowed. The change waits
  // for it, so it must return only once the connections that are now denied carry nothing more.
  virtual Lease Watch(std::function<void()> recheck) = 0;
};

}  // namespace snapvm::server
