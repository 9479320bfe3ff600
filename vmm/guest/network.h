// The guest's interfaces, set up with no help from the image.
#pragma once

#include "base/status.h"

namespace snapvm::guest {

Status BringUpLoopback();

// Gives eth0 its address and the default route.
Status BringUpEthernet();

}  // namespace snapvm::guest
