// An empty ext4 file system, made to be filled once and then grown in a guest.
#pragma once

#include <ext2fs/ext2fs.h>

#include <cstdint>
#include <memory>

#include "base/status.h"
#include "snapshot/import/file.h"

namespace snapvm::snapshot {

// Destruction drops what has not been flushed.
using Ext4 = std::unique_ptr<struct_ext2_filsys, void (*)(ext2_filsys)>;

// Sizes the empty file `disk` to hold so many blocks and inodes, and formats it. The reserved
// inodes are taken, all but the root's, which the caller must write.
StatusOr<Ext4> FormatExt4(DiskFile& disk, uint64_t blocks, uint64_t inodes);

// For what a libext2fs function returns.
Status Ext4Status(errcode_t code);

}  // namespace snapvm::snapshot
