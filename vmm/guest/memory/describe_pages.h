// Tells the daemon how to find this kernel's free pages, so that snapshots can leave them out.
#pragma once

#include <string>

namespace snapvm::guest {

// An encoded v1::PageLayout, which has either been tried against /proc/kpageflags or says why there
// is none. For a kernel that has just booted, and is doing little else.
std::string DescribePages();

}  // namespace snapvm::guest
