// Writes a tree as an ext4 file system, through libext2fs.
#pragma once

#include "snapshot/import/file.h"
#include "snapshot/import/meter.h"
#include "snapshot/import/tree.h"

namespace snapvm::snapshot {

// Makes `disk` a sparse file system of a whole number of MiB, little larger than the tree needs.
// All that is not a part of the tree is zeros. The same tree always gives the same bytes.
Status WriteExt4(const Node& root, const CopyToDisk& copy, DiskFile& disk, Progress& progress);

}  // namespace snapvm::snapshot
