// The daemon's TLS certificate. gRPC would take a bad one, and fail later without saying why.
#pragma once

#include <string>

#include "base/status.h"

namespace snapvm::server {

// Checks that the first certificate of `chain` is valid now, and that `key` is its key. Both are
// PEM. Returns the day on which it expires, as "2031-01-31".
StatusOr<std::string> CheckCertificate(const std::string& chain, const std::string& key);

}  // namespace snapvm::server
