// Making a file or a directory for a user who may have no right to. envd makes it as root, and then
// gives it away. Where the user has the right, it is simply made as that user, in one step.
#pragma once

#include <string>
#include <vector>

#include "clients/gateway/e2b/guest/guest_files.h"

namespace snapvm::gateway::envd {

struct Creation {
  // As whom to make it.
  std::string user;
  // What will then be root's, and must become the call's user's.
  std::vector<std::string> paths_to_give;
};

// For making or replacing the absolute `path`, with its missing parents.
StatusOr<Creation> PlanCreation(GuestFiles& files, const std::string& path);

// Runs chown, as a step, if there is anything to give.
Status FinishCreation(GuestFiles& files, const Creation& creation);

// All of it, for a directory.
Status MakeDirectories(GuestFiles& files, const std::string& path);

}  // namespace snapvm::gateway::envd
