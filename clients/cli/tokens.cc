#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddTokenCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
