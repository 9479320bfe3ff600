// Volumes: immutable arrays of pages, kept as trees that share all that they have in common. A
// guest's memory is one, and so is its disk.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/extent.h"
#include "snapshot/node.h"
#include "storage/store.h"

namespace snapvm::snapshot {

// A copy of this value is a copy of the volume. `Volume{.size_bytes = n}` is n bytes of zeros.
struct Volume {
  storage::ObjectId root;
  uint64_t size_bytes = 0;
  uint64_t data_pages = 0;  // How many pages are not all zeros.

  uint64_t pages() const { return (size_bytes + kPageBytes - 1) / kPageBytes; }

  // The level of its root. Pages are at level 0.
  int height() const { return HeightFor(pages()); }

  bool operator==(const Volume&) const = default;
};

// Reads the volumes in a store; VolumeWriter makes them. Thread-safe.
class Volumes {
 public:
  Volumes(storage::Store& store, uint64_t cache_bytes) : store_(store), cache_(cache_bytes) {}

  // Fills `buffer` from any offset inside the volume.
  Status Read(const Volume& volume, uint64_t offset, std::span<char> buffer);

  // The id of one page, without reading it.
  StatusOr<storage::ObjectId> PageAt(const Volume& volume, uint64_t page);

  // Sorted extents outside which the volume is all zeros. Looks no lower than `level`, so they are
  // made of whole nodes of that level, and cost little to find.
  StatusOr<std::vector<Extent>> DataExtents(const Volume& volume, int level);

  // The volume with zeros added, up to `size_bytes`.
  StatusOr<Volume> Grow(Volume volume, uint64_t size_bytes);

  // The node with this id. The zero id gives a node of zeros.
  StatusOr<std::shared_ptr<const Node>> LoadNode(const storage::ObjectId& id);

  storage::Store& store() { return store_; }
  NodeCache& cache() { return cache_; }

 private:
  storage::Store& store_;
  NodeCache cache_;
};

}  // namespace snapvm::snapshot
