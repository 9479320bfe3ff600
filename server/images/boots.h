// The booted snapshots that an image's sessions start from.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "server/machine/launcher.h"
#include "server/records/database.h"
#include "server/records/snapshots.h"

namespace snapvm::server {

// Who wants a boot. It matters only if the image has a start command.
struct BootRequester {
  // What that command generates, such as keys, is in the snapshot. So each caller has its own.
  std::string name;
  // Is told, a few times a second, how much the guest has written. An error ends the boot.
  std::function<Status(uint64_t written_bytes)> check = [](uint64_t) { return OkStatus(); };
};

// The image, running on `machine`. Boots it if nobody has yet, with this VMM and agent.
StatusOr<LockedSnapshot> BootedSnapshot(Database& db, GuestLauncher& launcher,
                                        const records::Image& image, const v1::Machine& machine,
                                        const BootRequester& requester = {});

}  // namespace snapvm::server
