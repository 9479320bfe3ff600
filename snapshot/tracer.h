// Following roots to every object beneath them, in a fixed amount of memory.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "snapshot/roots.h"
#include "snapshot/volume.h"

namespace snapvm::snapshot {

// It reads the store itself, since a cache would hide damage. It remembers only so many whole
// subtrees, so it is quickest on a session's snapshots in their order, and may reach an object
// twice.
class Tracer {
 public:
  // What it does about pages. Nodes are always read, and checked against their ids.
  enum class Pages { kTrust, kLocate, kRead };

  using Reach = std::function<Status(const storage::ObjectId& id)>;

  Tracer(storage::Store& store, Pages pages, uint64_t memory_bytes, Reach reach);

  // Skips each object for which `known` is true, with all that is beneath it.
  using Known = std::function<StatusOr<bool>(const storage::ObjectId& id)>;
  void SkipKnown(Known known) { known_ = std::move(known); }

  // STORE_DAMAGED at the first object that is missing or wrong. It can be used again after that.
  Status Trace(const Roots& roots);

 private:
  using Bucket = std::array<storage::ObjectId, 4>;

  Status TraceVolume(const store::v1::Volume& record);
  Status TraceTree(const storage::ObjectId& id, int level);
  Status TracePage(const storage::ObjectId& id);
  template <typename Message>
  Status TraceNested(const store::v1::Blob& blob);

  Bucket& BucketFor(const storage::ObjectId& id);
  bool Recall(const storage::ObjectId& id);
  void Remember(const storage::ObjectId& id);

  storage::Store& store_;
  Volumes volumes_;
  const Pages pages_;
  const Reach reach_;
  Known known_;
  const uint64_t
      multiplier_;  // Secret and odd, so that nobody can choose pages that crowd a bucket.
  std::vector<Bucket> whole_;  // In each, the latest used first.
};

}  // namespace snapvm::snapshot
