#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddPolicyCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
