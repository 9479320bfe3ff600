// Joins a session's guest to its policy, and puts what the guest does on the network on record.
#pragma once

#include <memory>
#include <mutex>

#include "snapvm/v1/step.pb.h"

namespace snapvm::server {

class Guest;
class Session;
class SessionChange;

namespace egress {
class Ledger;
}

// One for each Session, which owns it. Thread-safe.
class SessionNetwork {
 public:
  // `session` is still being constructed.
  explicit SessionNetwork(Session& session);
  ~SessionNetwork();

  // `guest` has become the session's. Until then its packets wait.
  void Open(const std::shared_ptr<Guest>& guest);

  // Ends the open connections, so that the commit in which their guest leaves can say so. The
  // session's lock is not held.
  void CutConnections();

  // These three run under the session's lock, for each commit: before its edit, for each step that
  // the edit ends, and once it is durable. A commit that fails never gets to the last.
  void AddPendingEvents(SessionChange& change);
  void Describe(v1::Step& step);
  void Committed(const SessionChange& change);

 private:
  std::shared_ptr<Guest> guest();

  Session& session_;
  const std::shared_ptr<egress::Ledger> ledger_;

  std::mutex mutex_;
  std::weak_ptr<Guest> guest_;
};

}  // namespace snapvm::server
