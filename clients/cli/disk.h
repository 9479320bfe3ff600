// What the commands that read snapshots' disks have in common.
#pragma once

#include <string>

namespace snapvm::cli {

// Warns if a running guest mounts something in memory over `path`, so that the disk does not show
// it.
void WarnIfInMemory(const std::string& path);

}  // namespace snapvm::cli
