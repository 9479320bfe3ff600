// Spares a command the call to the daemon that opening its sandbox takes, which is a third of what
// the gateway adds. The daemon still judges the token, and the session's state, at the command
// itself.
#pragma once

#include <map>
#include <string>

#include "base/mutex.h"
#include "clients/gateway/e2b/sandbox.h"

namespace snapvm::gateway::envd {

// A cache. Safe from any thread.
class KnownSandboxes {
 public:
  // As OpenSandbox, but the session may have only what never changes: its id, owner and image, and
  // the labels of its user, directory and template.
  StatusOr<Sandbox> Open(Call& call);

  // For a call that has failed, perhaps because its token has ended.
  void Forget(const Call& call);

 private:
  struct Entry {
    v1::Session session;
    Deadline end;
  };

  Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);  // By id and secret.
};

}  // namespace snapvm::gateway::envd
