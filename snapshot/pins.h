// What is in use for longer than a guard should be held, with no record to keep it from collection:
// the memory that a guest was restored from, or the output of a command that still runs.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.h"

namespace snapvm::snapshot {

struct Roots;

// In force until its last copy goes.
using Pin = std::shared_ptr<const void>;

// Thread-safe. It must outlive its pins.
class Pins {
 public:
  // Something must protect `roots` until this returns: a guard since they were written or read from
  // a record, a record that cannot go, or another pin.
  Pin Add(Roots roots);

  // For one collection at a time. Take returns all that has been pinned at any time since Watch, so
  // that it misses nothing which has passed from one keeper to another.
  void Watch();
  std::vector<std::shared_ptr<const Roots>> Take();

 private:
  Mutex mutex_;
  std::list<std::shared_ptr<const Roots>> pinned_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::vector<std::shared_ptr<const Roots>>> watched_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::snapshot
