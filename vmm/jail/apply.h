// Applies each step, in the jailer. It has one thread, and each of these changes it for good.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "vmm/jail/plan.h"

namespace snapvm::vmm::jail {

Status JoinCgroup(const Plan& plan, const char* step);

// A user other than root first gets a user namespace, which gives the right to make the others.
Status Unshare(int kind);

// Returns in a new process, whose parent is the daemon. The calling one exits.
Status EnterPidNamespace(const Plan& plan);

Status EnterUtsNamespace(const Plan& plan);
Status EnterMountNamespace(const Plan& plan);
Status BecomeUser(const Plan& plan);
Status DropCapabilities(const Plan& plan);
Status ForbidNewPrivileges(const Plan& plan);
Status LimitDescriptors(const Plan& plan);
Status InstallStartFilter(const Plan& plan);

// Writes to one of the kernel's files, in one call.
Status WriteSetting(const std::string& path, std::string_view value);

}  // namespace snapvm::vmm::jail
