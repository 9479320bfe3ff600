// Copies the files of a guest's disk, and nothing else of it, into a new file system.
#pragma once

#include <cstdint>

#include "server/disk/reader/blocks.h"
#include "snapshot/import/file.h"
#include "snapshot/import/meter.h"

namespace snapvm::builder {

// Takes what can be reached from the root, with each file's bytes up to its size. No block is
// copied for what it once held, so `output` has no free block, slack, unlinked inode or journal of
// `disk`. Two kinds of file are a running system's state: saved random seeds are left out, and swap
// files are emptied.
//
// DISK_UNREADABLE if any file is damaged, LIMIT_EXCEEDED for more than `max_entries` names.
Status CopyLiveFiles(reader::Blocks& disk, snapshot::DiskFile& output, uint64_t max_entries,
                     snapshot::Progress& progress);

}  // namespace snapvm::builder
