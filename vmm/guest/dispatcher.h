// Takes the daemon's calls from the channel, and gives each to its handler on a thread of its own.
#pragma once

#include "base/status.h"
#include "vmm/channel/guest_channel.h"
#include "vmm/guest/process.h"
#include "vmm/guest/workload.h"

namespace snapvm::guest {

// Serves in the background for as long as the process lives, and so must the arguments.
Status StartDispatcher(vmm::GuestChannel& channel, Workload& workload, Reaper& reaper);

}  // namespace snapvm::guest
