// Garbage collection: deletes unreferenced objects, while other threads read and write.
#pragma once

#include <functional>

#include "snapshot/catalog.h"
#include "snapshot/roots.h"
#include "storage/upkeep.h"

namespace snapvm::snapshot {

using RootSink = std::function<Status(const Roots&)>;

struct Collection {
  // Passes on the roots of all the records that are to be kept.
  std::function<Status(const Records&, const RootSink&)> roots;
  // Optional. Called once the store has been found whole, and before anything is deleted, to remove
  // the records that `roots` left out. From then on `roots` must leave out none.
  std::function<Status()> remove_records;
  storage::Progress progress;
  // For the marks. A store with more objects than fit is collected in several passes.
  uint64_t memory_bytes = 128 * kMiB;
  bool dry_run = false;
};

// One at a time. STORE_DAMAGED, with nothing changed, if something that is to be kept is missing or
// a node is wrong. It can be cut short anywhere. Files shrink only with Upkeep::Shrink.
StatusOr<storage::Garbage> Collect(Volumes& volumes, const Collection& collection);

}  // namespace snapvm::snapshot
