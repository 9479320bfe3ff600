// A pin keeps roots that no record names from garbage collection, for longer than a storage::Guard
// may be held. Examples are the memory that a guest was restored from, or the output of a command
// that still runs.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.h"

namespace snapvm::snapshot {

struct Roots;

// Lasts until its last copy is destroyed.
using Pin = std::shared_ptr<const void>;

// Thread-safe. It must outlive its pins.
class Pins {
 public:
  // Something must protect `roots` until this returns: a guard since they were written or read from
  // a record, a record that cannot go, or another pin.
  Pin Add(Roots roots);

  // For one collection at a time. StopRecording returns all that has been pinned at any time since
  // StartRecording, so that it misses nothing which has passed from a pin to a record or to another
  // pin.
  void StartRecording();
  std::vector<std::shared_ptr<const Roots>> StopRecording();

 private:
  Mutex mutex_;
  std::list<std::shared_ptr<const Roots>> pinned_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::vector<std::shared_ptr<const Roots>>> recorded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::snapshot
