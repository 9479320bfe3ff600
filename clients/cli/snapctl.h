// The program as a whole.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/command.h"

namespace snapvm::cli {

// In the order of the help.
Commands AllCommands();

// Runs the command line, without the program's name, and ends the process.
[[noreturn]] void RunSnapctl(const std::vector<std::string>& words);

}  // namespace snapvm::cli
