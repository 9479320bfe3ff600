// Where two volumes differ, at a cost that follows the difference.
#pragma once

#include <cstddef>
#include <vector>

#include "base/extent.h"
#include "snapshot/volume.h"

namespace snapvm::snapshot {

// Sorted extents of whole pages, outside which the two volumes are the same. No page is read.
//
// They may cover more than what differs: all of a node that only one volume has, and all that is
// left after `max_steps` nodes and extents.
StatusOr<std::vector<Extent>> ChangedExtents(Volumes& volumes, const Volume& first,
                                             const Volume& second, size_t max_steps = 1'000'000);

}  // namespace snapvm::snapshot
