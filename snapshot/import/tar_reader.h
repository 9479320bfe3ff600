// Reads an untrusted tar archive.
#pragma once

#include <deque>

#include "snapshot/import/meter.h"
#include "snapshot/import/spool.h"
#include "snapshot/import/stream.h"
#include "snapshot/import/tree.h"

namespace snapvm::snapshot {

enum class TarEnd {
  // The end marker, and only zeros after it. Nothing else tells a whole archive from a cut one.
  kMarked,
  // The caller checks a digest. Some tools end a layer right after the last byte of its last file.
  kCheckedByDigest,
};

// Reads `tar`, which is not compressed, to its end. Content goes into `spool`. Every entry that is
// returned is one that ext4 can hold.
StatusOr<std::deque<Entry>> ReadTar(Stream tar, TarEnd end, Spool& spool, Budget& budget,
                                    Progress& progress);

}  // namespace snapvm::snapshot
