// The first file system that a guest's kernel sees.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "vmm/vm.h"

namespace snapvm::vmm {

// A cpio archive with `agent` as /init, and the modules in /modules under names that sort in their
// order. The modules' names must be plain file names.
std::string MakeInitramfs(std::string_view agent, const std::vector<KernelModule>& modules);

}  // namespace snapvm::vmm
