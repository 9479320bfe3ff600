// Limits the requests that are open to one session's previews. Each holds a call of the daemon's,
// from a share that the visitors of all its owner's sessions have in common.
#pragma once

#include <map>
#include <string>

#include "base/mutex.h"

namespace snapvm::gateway::preview {

inline constexpr int kMaxVisitsPerSession = 256;

// Safe from any thread.
class VisitCounter {
 public:
  // False at the limit. Otherwise Leave must follow.
  bool Enter(const std::string& session_id) {
    const MutexLock lock(mutex_);
    int& count = counts_[session_id];
    if (count == kMaxVisitsPerSession) return false;
    ++count;
    return true;
  }

  void Leave(const std::string& session_id) {
    const MutexLock lock(mutex_);
    if (--counts_[session_id] == 0) counts_.erase(session_id);
  }

 private:
  Mutex mutex_;
  std::map<std::string, int> counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::gateway::preview
