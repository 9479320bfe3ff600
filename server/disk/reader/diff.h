// Compares the files of two disks.
#pragma once

#include <functional>

#include "server/disk/reader/index.h"

namespace snapvm::reader {

// Passes `send` each change, and returns whether `max_changes` left some out. Outside `changed`,
// the two disks are the same before their journals are replayed. `index` is moved to `before`.
StatusOr<bool> Diff(const v1::DiffDisksRequest& request, FileSystem& before, FileSystem& after,
                    BlockSet changed, Index& index,
                    const std::function<void(v1::DiskChange&)>& send);

}  // namespace snapvm::reader
