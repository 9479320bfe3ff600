// A comparison of the files of two disks, which need not belong to snapshots.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/status.h"
#include "snapvm/store/v1/records.pb.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::snapshot {
class Volumes;
}

namespace snapvm::server {

// Whom a disk is read for.
struct DiskAccess {
  // The id of the session whose guest wrote the disks, or of which they are copies. A reader is
  // used again only for the same value, since a disk may have taken it over.
  std::string session_id;
  // The caller's name. One caller cannot hold all the readers.
  std::string caller;
  // Ends the work with CANCELLED. Optional.
  std::function<bool()> cancelled;
};

struct DiskComparison {
  // A session's next comparison is cheapest if this disk is near its own `before`, and still
  // exists.
  store::v1::Volume before;
  store::v1::Volume after;
  // These four are as in v1::DiffDisksRequest.
  std::string path;
  bool omit_hunks = false;
  uint64_t max_hunk_bytes = 0;
  uint64_t max_changes = 0;
  // Where both disks are read, during this call alone. Null: the daemon's volumes.
  snapshot::Volumes* volumes = nullptr;
  // As in v1::DiffDisksRequest. Null: none.
  const v1::PathFilter* filter = nullptr;
};

}  // namespace snapvm::server
