// The threads that drive builds. They hold nothing that is not on record: if the gateway is
// restarted, the next request about a build starts its thread again.
#pragma once

#include <atomic>
#include <map>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "clients/gateway/call.h"

namespace snapvm::gateway {

class BuildRunners {
 public:
  static constexpr size_t kMaxRunning = 256;

  // Makes sure that the caller's build is being driven. Past kMaxRunning it waits for a later call.
  Status Drive(const Caller& caller, const std::string& template_id, const std::string& build_id);

 private:
  struct Runner {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  Mutex mutex_;
  std::map<std::string, Runner> runners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::gateway
