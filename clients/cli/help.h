// What --help prints.
#pragma once

#include <string>

#include "clients/cli/command.h"

namespace snapvm::cli {

// For one of `commands`, or with null for snapctl as a whole.
std::string Help(const Commands& commands, const Command* command);

}  // namespace snapvm::cli
