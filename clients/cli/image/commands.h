// snapctl's commands for images.
#pragma once

#include "clients/cli/command.h"

namespace snapvm::cli {

// Adds the group "image" and its commands.
void AddImageCommands(Commands& commands);

}  // namespace snapvm::cli
