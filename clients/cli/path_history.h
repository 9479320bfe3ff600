// log --path.
#pragma once

#include "clients/cli/context.h"

namespace snapvm::cli {

// Prints the steps of `session` that changed `path`. With --work, that may be relative, or empty.
Status PrintPathHistory(Context& context, const std::string& session, const std::string& path);

}  // namespace snapvm::cli
