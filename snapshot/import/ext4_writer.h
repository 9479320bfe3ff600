// Writes a tree as an ext4 file system, through libext2fs.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "snapshot/import/file.h"
#include "snapshot/import/meter.h"
#include "snapshot/import/tree.h"

namespace snapvm::snapshot {

// Fills `buffer` with the bytes at a run's `spool_offset`, or whole blocks after it.
using ReadRun = std::function<Status(uint64_t spool_offset, std::span<char> buffer)>;

// Makes `disk` a sparse file system of a whole number of MiB, little larger than the tree needs.
// All that is not a part of the tree is zeros. The same tree always gives the same bytes.
Status WriteExt4(const Node& root, const ReadRun& read, DiskFile& disk, Progress& progress);

}  // namespace snapvm::snapshot
