// How the daemon checks each step: from /proc, never from what the jailed process reports.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "vmm/jail/steps.h"

namespace snapvm::vmm::jail {

Status CheckCgroup(const JailedProcess& jailed, std::string_view controller);
Status CheckNamespace(const JailedProcess& jailed, std::string_view kind);
Status CheckRoot(const JailedProcess& jailed);
Status CheckUser(const JailedProcess& jailed);
Status CheckCapabilities(const JailedProcess& jailed);
Status CheckNoNewPrivileges(const JailedProcess& jailed);
Status CheckDescriptors(const JailedProcess& jailed);
Status CheckFilter(const JailedProcess& jailed);

// The number of seccomp filters, from the text of /proc/PID/status.
int CountFilters(std::string_view status);

// From the text of /proc/PID/cgroup: the path in the version 1 hierarchy that has `controller`, or
// for "" in the version 2 hierarchy. Empty if there is none.
std::string CgroupPath(std::string_view cgroups, std::string_view controller);

// The names in a directory.
StatusOr<std::vector<std::string>> ListNames(const std::string& directory);

}  // namespace snapvm::vmm::jail
