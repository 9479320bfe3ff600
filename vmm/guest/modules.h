// Loading the kernel's modules on demand, from /lib/modules, in images that may have no modprobe.
#pragma once

#include <string>

#include "base/status.h"

namespace snapvm::guest {

// Makes the agent's program the kernel's modprobe, and makes the devices whose first use loads a
// module, such as /dev/fuse.
Status EnableModuleLoading();

// Loads the modules that have this name or alias, each after those that it needs. False if there is
// none, or one does not load.
bool LoadRequestedModule(const std::string& request);

}  // namespace snapvm::guest
