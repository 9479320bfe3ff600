// Boots the guest, from the initramfs to its root disk.
#pragma once

#include "base/fd.h"

namespace snapvm::guest {

// Loads the modules, makes the disk the root, mounts what programs expect, brings loopback up, and
// returns the port to the daemon. For process 1, before it has threads.
StatusOr<Fd> Boot();

}  // namespace snapvm::guest
