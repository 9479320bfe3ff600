// Compares the files of two disks.
#pragma once

#include <functional>

#include "server/disk/reader/index.h"

namespace snapvm::reader {

// As in v1::DiffDisksResponse.
struct LeftOut {
  bool truncated = false;
  uint64_t hidden_paths = 0;
};

// Passes `send` each change. Outside `changed`, the two disks are the same before their journals
// are replayed. `index` is moved to `before`.
StatusOr<LeftOut> Diff(const v1::DiffDisksRequest& request, FileSystem& before, FileSystem& after,
                       BlockSet changed, Index& index,
                       const std::function<void(v1::DiskChange&)>& send);

}  // namespace snapvm::reader
