// The watches that E2B's synchronous Python SDK polls. No request lasts from one poll to the next,
// so these are kept in memory, and a restart ends them. The next poll then fails.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "clients/gateway/e2b/guest/guest_call.h"

namespace snapvm::gateway::envd {

// Safe from any thread.
class Watchers {
 public:
  Status Create(GuestCall& call);
  Status GetEvents(GuestCall& call);
  Status Remove(GuestCall& call);

 private:
  class Watcher;

  // The one that the request names, if the caller's token made it.
  StatusOr<std::shared_ptr<Watcher>> Find(const GuestCall& call);
  Status Add(const std::shared_ptr<Watcher>& watcher);
  // Drops those that have expired and, with `ended_too`, those whose watch is over.
  void Sweep(bool ended_too);

  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Watcher>> by_id_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::gateway::envd
