#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddPurgeCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
