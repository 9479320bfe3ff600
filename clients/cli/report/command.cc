#include "clients/cli/commands.h"

namespace snapvm::cli {

void AddAuditReportCommands(Commands& /*commands*/) {}  // UNWRITTEN

}  // namespace snapvm::cli
