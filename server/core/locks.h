// Locks by key, for things that are being made and have no record to lock yet.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/time.h"
#include "server/core/lease.h"

namespace snapvm::server {

// Thread-safe. It must outlive its leases.
class Claims {
 public:
  // Each gives nothing if the key is still held against it at the deadline.
  std::optional<Lease> Exclusive(const std::string& key, Deadline deadline);
  std::optional<Lease> Shared(const std::string& key, Deadline deadline);

 private:
  static constexpr int kExclusive = -1;

  Lease LeaseOn(const std::string& key);

  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::string, int> holders_;  // How many, or kExclusive.
};

}  // namespace snapvm::server
