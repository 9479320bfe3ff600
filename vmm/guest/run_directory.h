// /run is in memory, and begins with what programs expect to find there.
#pragma once

#include "base/fd.h"

namespace snapvm::guest {

// Copies into /run what the disk has in `hidden`, which is its own /run. Then makes the directories
// below /run that tmpfiles.d(5) names, as systemd would. Goes on past a failure, and returns the
// first.
Status FillRunDirectory(const Fd& hidden);

}  // namespace snapvm::guest
