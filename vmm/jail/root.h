// A jail's root: a read-only tmpfs that holds what a program needs to start, and then nothing.
//
// All that is visible is mounted under one directory, with links to it from the usual places. The
// daemon has a writable mount of the same tmpfs. When it removes that directory, the kernel
// unmounts all that is on it in the jail, so the program needs no privilege and is not asked to
// help.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "vmm/jail/plan.h"

namespace snapvm::vmm::jail {

// In the jailer. Sends the daemon its mount in a Report.
Status EnterRoot(const Plan& plan);

// In the daemon, with that mount.
Status RemoveAllFromRoot(int root);

// The host's programs and libraries, `program` itself, and the libraries and data that were
// installed with it. No directory of settings or of anyone's files.
std::vector<std::string> PathsToStart(const std::string& program);

}  // namespace snapvm::vmm::jail
