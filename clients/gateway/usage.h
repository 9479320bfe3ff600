// What each token's requests hold of the gateway, so that one token cannot take it all.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "base/mutex.h"
#include "base/status.h"
#include "base/units.h"

namespace snapvm::gateway {

// Twice the calls that the daemon allows a token, and half of the default connections.
inline constexpr size_t kMaxRequestsOfToken = 1024;
// Of requests' bodies, in memory. One token may have half.
inline constexpr size_t kMaxBufferedBytes = 256 * kMiB;

// Safe from any thread.
class Usage {
 public:
  Status AddRequest(const std::string& token);
  // Changes what one of them holds. On failure it still holds `before`.
  Status SetBytes(const std::string& token, size_t before, size_t after);
  void RemoveRequest(const std::string& token, size_t bytes);

 private:
  struct Held {
    size_t requests = 0;
    size_t bytes = 0;
  };

  Mutex mutex_;
  std::map<std::string, Held> tokens_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::gateway
