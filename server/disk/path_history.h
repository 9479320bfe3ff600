// When a path changed in a session.
#pragma once

#include <functional>
#include <string>

#include "server/disk/compare.h"

namespace snapvm::server {

// Compares each snapshot that the session has stood on with the one before it, and passes `take`
// those in which `path` differs, or may have. The session is the one that `access` names.
Status ListPathChanges(Context& context, const DiskAccess& access, const std::string& path,
                       const std::function<Status(v1::PathChange&)>& take);

}  // namespace snapvm::server
