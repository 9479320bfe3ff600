// The jailed programs that read snapshots' disks.
#pragma once

#include <memory>

#include "base/status.h"
#include "vmm/jail/options.h"

namespace snapvm::server {

class DiskReaders;
struct Context;

StatusOr<std::shared_ptr<DiskReaders>> OpenDiskReaders(Context& context,
                                                       const vmm::jail::Options& jail);

}  // namespace snapvm::server
