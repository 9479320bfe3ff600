#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddInspectionCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
