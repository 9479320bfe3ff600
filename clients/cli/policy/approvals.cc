#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddApprovalCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
