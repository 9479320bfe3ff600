// The file of the Unix socket that anybody may open, and on which every call needs a token.
#pragma once

#include <string>

#include "base/fd.h"
#include "base/status.h"
#include "server/core/lease.h"

namespace snapvm::server {

struct TokenSocket {
  Fd listener;  // Non-blocking.
  Lease file;   // Removes it, unless something else has taken its place.
};

// What can be told without touching anything.
Status CheckTokenSocketPath(const std::string& path);

// Takes the place of a socket on which nothing listens, and of nothing else.
StatusOr<TokenSocket> OpenTokenSocket(const std::string& path);

}  // namespace snapvm::server
