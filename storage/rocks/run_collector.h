// Empties the slots of runs that no object needs any more.
#pragma once

#include "storage/rocks/delta_bases.h"
#include "storage/upkeep.h"

namespace snapvm::storage {

struct RunCollection {
  Database& database;
  RocksTotals& totals;
  RocksRuns& runs;
  DeltaBases& bases;
  // Whether a run that cannot be read is an error, or is left as it is.
  bool thorough = false;
  // How many runs it keeps track of at once. It reads the whole index for each so many.
  size_t window_runs = size_t{1} << 21;
};

struct CollectedRuns {
  bool changed = false;
  uint64_t waste_bytes = 0;  // In slots that should have gone, but for room or damage.
};

// It writes no more than the volume has room for, and gives no room back: ShrinkFiles does. It can
// be cut short anywhere. Nothing may delete objects meanwhile.
StatusOr<CollectedRuns> CollectRuns(const RunCollection& collection, const Progress& progress);

}  // namespace snapvm::storage
