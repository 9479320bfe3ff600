// All of a kernel's modules, as they go into an image.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "clients/cli/image/workspace.h"

namespace snapvm::cli {

// The modules below `directory`, compressed or not.
std::vector<std::filesystem::path> FindModules(const std::filesystem::path& directory);

// A tar of lib/modules/RELEASE, made from such a directory. Each module is compressed with xz,
// which the agent, kmod and BusyBox all read, and depmod has indexed them. Empty if there are none.
StatusOr<std::string> MakeModuleArchive(const Workspace& workspace,
                                        const std::filesystem::path& directory);

}  // namespace snapvm::cli
