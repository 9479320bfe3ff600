// The guest's interfaces and its name server, set up with no help from the image.
#pragma once

#include "base/status.h"

namespace snapvm::guest {

Status BringUpLoopback();

// Gives eth0 its address and the default route.
Status BringUpEthernet();

// Mounts a file in memory over /etc/resolv.conf.
Status MountResolvConf();

}  // namespace snapvm::guest
