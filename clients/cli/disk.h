// What the commands that read snapshots' disks have in common.
#pragma once

#include <string>

namespace snapvm::cli {

// For a path that is on the disk, but that a guest covers with something in its memory.
void RemarkIfInMemory(const std::string& path);

}  // namespace snapvm::cli
