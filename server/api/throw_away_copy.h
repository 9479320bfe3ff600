// A machine to look around in, of which nothing is kept.
#pragma once

#include <memory>
#include <string>

#include "server/session/registry.h"

namespace snapvm::server {

// A running session with `throw_away` set, which belongs to the caller and counts against its
// quota. Destruction ends it and erases its record.
class ThrowAwayCopy {
 public:
  static StatusOr<std::unique_ptr<ThrowAwayCopy>> Open(Sessions& sessions, const std::string& ref,
                                                       const Request& request);

  ThrowAwayCopy(const ThrowAwayCopy&) = delete;
  ThrowAwayCopy& operator=(const ThrowAwayCopy&) = delete;
  ~ThrowAwayCopy();

  v1::Session Describe() const { return session_->Describe(); }

 private:
  explicit ThrowAwayCopy(Sessions& sessions) : sessions_(sessions) {}

  Sessions& sessions_;
  PinnedSnapshot snapshot_;
  Lease quota_;
  std::shared_ptr<Session> session_;  // Null if it could not be started.
};

}  // namespace snapvm::server
