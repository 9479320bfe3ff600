// Turns an untrusted archive into an ext4 file system. Only a jailed helper may link this.
#pragma once

#include <cstdint>
#include <string>

#include "snapshot/import/file.h"
#include "snapshot/import/limits.h"
#include "snapshot/import/meter.h"
#include "snapvm/v1/image.pb.h"

namespace snapvm::snapshot {

struct ImportFiles {
  // A tar archive, plain or compressed, of an OCI layout, the output of `docker save`, or a root
  // file system. It is only read.
  File& archive;
  uint64_t archive_bytes;
  // Empty at first, and only appended to.
  File& spool;
  // Gets the file system, which the guest grows to the size of its own disk.
  DiskFile& disk;
  // From `spool` to `disk`, so that the bytes need not pass through the jail twice more.
  CopyToDisk copy;
  // If not 0, `archive` goes on with a second tar archive of this size: the kernel's modules, which
  // are added to the image's files.
  uint64_t module_bytes = 0;
};

struct ImportOptions {
  // Which image to take from an archive that holds several.
  std::string reference;
  ImportLimits limits;
  Progress::Listener progress;
};

// IMAGE_INVALID if the archive is broken, LIMIT_EXCEEDED if it is too large.
StatusOr<v1::ImageConfig> ImportArchive(const ImportFiles& files, const ImportOptions& options);

}  // namespace snapvm::snapshot
