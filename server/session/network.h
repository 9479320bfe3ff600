// Joins a session's guest to its policy.
#pragma once

#include <memory>

#include "base/mutex.h"
#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/machine/guest.h"
#include "server/net/connection_log.h"
#include "server/net/egress.h"
#include "server/proxy/tls.h"
#include "server/proxy/turn.h"
#include "server/session/policy.h"
#include "server/session/record.h"

namespace snapvm::server {

// Thread-safe.
class SessionNetwork {
 public:
  SessionNetwork(Egress& egress, const proxy::Tls& tls, snapshot::Volumes& volumes,
                 Threads& threads, const ShutdownFlag& shutdown, SessionRecord& record,
                 SessionPolicy& policy, net::ConnectionLog& log)
      : egress_(egress),
        tls_(tls),
        volumes_(volumes),
        threads_(threads),
        shutdown_(shutdown),
        record_(record),
        policy_(policy),
        log_(log) {}

  // `guest` has become the session's. Until then its packets wait.
  void Open(const std::shared_ptr<Guest>& guest, TurnKeeper& turns);

  // Before any part of the session is destroyed, since its network's threads call them.
  void Stop();

  // Ends the open connections, so that the commit in which their guest leaves can say so. No lock
  // of the session may be held but its OperationLock.
  void CutConnections();

  // Entries have begun to wait in the log. Commits them soon, unless another commit does.
  void ScheduleCommit();

 private:
  std::shared_ptr<Guest> guest();
  void CommitEntries();

  Egress& egress_;
  const proxy::Tls& tls_;
  snapshot::Volumes& volumes_;
  Threads& threads_;
  const ShutdownFlag& shutdown_;
  SessionRecord& record_;
  SessionPolicy& policy_;
  net::ConnectionLog& log_;

  Mutex mutex_;
  std::weak_ptr<Guest> guest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
