#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddReplayCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
