// Writes a tree as an ext4 file system, through libext2fs.
#pragma once

#include <cstdint>

#include "snapshot/import/meter.h"
#include "snapshot/import/spool.h"
#include "snapshot/import/tree.h"

namespace snapvm::snapshot {

// Makes the empty file `disk` a sparse file system, little larger than the tree needs, and returns
// its size, a whole number of MiB. The same tree always gives the same bytes.
StatusOr<uint64_t> WriteExt4(const Node& root, Spool& spool, int disk, Progress& progress);

}  // namespace snapvm::snapshot
