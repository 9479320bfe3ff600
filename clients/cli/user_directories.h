// Where snapctl keeps a user's files, by the XDG Base Directory Specification.
#pragma once

#include <string>

#include "base/status.h"

namespace snapvm::cli {

// Each is absolute, ends in "/snapvm", and need not exist. A relative path in a variable is
// ignored, since the present directory may be one that an agent's work is applied to.
StatusOr<std::string> UserCacheDirectory();
StatusOr<std::string> UserConfigDirectory();
StatusOr<std::string> UserStateDirectory();

}  // namespace snapvm::cli
