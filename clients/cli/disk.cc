#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddDiskCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
