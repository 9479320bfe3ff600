// Sessions that end with this process, however it ends.
#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/client.h"

namespace snapvm {

// Holds a lease on a thread of its own, across restarts of the daemon. Once it is destroyed, or the
// process has died, the daemon removes the lease's sessions after its --lease-grace. Safe from any
// thread.
class SessionLease {
 public:
  static absl::StatusOr<SessionLease> Hold(const Client& client);

  SessionLease(SessionLease&&) noexcept;
  SessionLease& operator=(SessionLease&&) noexcept;
  ~SessionLease();

  // For the `lease_id` of a request that creates or forks.
  const std::string& id() const;

  // Puts a session on this lease; takes it off whichever lease it is on.
  absl::Status Add(const std::string& session) const;
  absl::Status Release(const std::string& session) const;

 private:
  class Impl;
  explicit SessionLease(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace snapvm
