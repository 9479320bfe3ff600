// A stream of bytes that its reader pulls.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"

namespace snapvm::gateway::envd {

// Gives the next bytes, of a bounded size. Empty at the end, and from then on.
using ByteSource = std::function<StatusOr<std::string>()>;

}  // namespace snapvm::gateway::envd
