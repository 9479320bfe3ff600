#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddAuditCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
