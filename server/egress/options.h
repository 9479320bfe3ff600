// The operator's settings for guests' connections to the outside.
#pragma once

#include <string>

#include "base/status.h"

namespace snapvm::server {

struct EgressOptions {};

// For --resolver and --host, each of which may be given several times.
Status AddResolver(const std::string& text, EgressOptions& options);
Status AddHost(const std::string& text, EgressOptions& options);

}  // namespace snapvm::server
