// Carries what the VMM has learned about restores over a restart of the daemon.
#pragma once

#include "server/core/context.h"

namespace snapvm::server {

// Neither can fail: without hints, the first restores are only slower.
void LoadHints(Context& context);
void SaveHints(Context& context);

}  // namespace snapvm::server
