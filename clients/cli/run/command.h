// snapctl run.
#pragma once

#include "clients/cli/command.h"

namespace snapvm::cli {

void AddRunCommand(Commands& commands);

}  // namespace snapvm::cli
