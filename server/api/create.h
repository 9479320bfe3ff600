// The two ways to a new session. Both are forks: of a ref, or of an image's booted snapshot.
#pragma once

#include <vector>

#include "server/session/registry.h"

namespace snapvm::server {

StatusOr<v1::Session> CreateSession(Sessions& sessions, const v1::CreateSessionRequest& create,
                                    const Request& request);

StatusOr<std::vector<v1::Session>> ForkSession(Sessions& sessions,
                                               const v1::ForkSessionRequest& fork,
                                               const Request& request);

}  // namespace snapvm::server
