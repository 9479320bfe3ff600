// How the daemon checks each step: by what the kernel says of the process, never by its own word.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "vmm/jail/steps.h"

namespace snapvm::vmm::jail {

Status CheckCgroup(const Subject& subject, std::string_view controller);
Status CheckNamespace(const Subject& subject, std::string_view kind);
Status CheckRoot(const Subject& subject);
Status CheckUser(const Subject& subject);
Status CheckCapabilities(const Subject& subject);
Status CheckNoNewPrivileges(const Subject& subject);
Status CheckDescriptors(const Subject& subject);
Status CheckFilter(const Subject& subject);

// The number of seccomp filters, from the text of /proc/PID/status.
int CountFilters(std::string_view status);

// From the text of /proc/PID/cgroup: the path in the version 1 hierarchy that has `controller`, or
// for "" in the version 2 hierarchy. Empty if there is none.
std::string CgroupPath(std::string_view cgroups, std::string_view controller);

// The names in a folder.
StatusOr<std::vector<std::string>> ListNames(const std::string& directory);

}  // namespace snapvm::vmm::jail
