// The sessions' Ownership, by what the ledgers of buckets say.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/core/shutdown.h"
#include "server/session/ownership.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {

// Thread-safe.
class BucketOwnership final : public Ownership {
 public:
  BucketOwnership(Remotes& remotes, const ShutdownFlag& shutdown)
      : remotes_(remotes), shutdown_(shutdown) {}

  const std::string& host_name() const override { return remotes_.host_name(); }
  StatusOr<std::string> BucketIdOf(const std::string& remote_name) const override;
  Status Claim(records::Session session,
               const std::function<Status(const std::vector<std::string>&)>& remember) override;
  StatusOr<bool> MayStillOwn(const records::Session& session) const override;

 private:
  Remotes& remotes_;
  const ShutdownFlag& shutdown_;
};

}  // namespace snapvm::server
