// What sessions need of the buckets through which they move between daemons. sharing/ implements
// it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/records/tables.h"

namespace snapvm::server {

// Thread-safe.
class Ownership {
 public:
  virtual ~Ownership() = default;

  // This daemon's name in a bucket. Only for people.
  virtual const std::string& host_name() const = 0;

  // REMOTE_NOT_FOUND if there is no such remote.
  virtual StatusOr<std::string> BucketIdOf(const std::string& remote_name) const = 0;

  // Claims a released session in its bucket, once `remember` has made those claims durable. After a
  // failure the claim may have been made, and can be again.
  virtual Status Claim(records::Session session,
                       const std::function<Status(const std::vector<std::string>&)>& remember) = 0;

  // Whether the bucket, as far as this daemon has seen, may have its released copy as the owner.
  virtual StatusOr<bool> MayStillOwn(const records::Session& session) const = 0;
};

}  // namespace snapvm::server
