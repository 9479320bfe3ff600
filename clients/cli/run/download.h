// Fetches a profile's files on the host, which has the user's proxy and mirror settings.
#pragma once

#include <string>

#include "base/status.h"
#include "clients/cli/run/profile.h"

namespace snapvm::cli {

// The path of the file in $XDG_CACHE_HOME/snapvm/downloads, where it is named by its SHA-256, which
// has been checked. Fetches it with npm or curl unless it is there. Nothing in it is run.
StatusOr<std::string> FetchDownload(const Download& download);

}  // namespace snapvm::cli
