// The files in /etc that Docker and cloud-init provide. They are ordinary files on the disk, and
// are written only at boot, so that a fork changes none.
#pragma once

#include "base/status.h"

namespace snapvm::guest {

// Sets up hosts, resolv.conf, hostname and mtab. Goes on past a failure, and returns the first.
Status WriteEtcFiles();

}  // namespace snapvm::guest
