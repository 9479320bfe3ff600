// Volumes: immutable arrays of pages, kept as trees that share all that they have in common. A
// guest's memory is one, and so is its disk.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/extent.h"
#include "snapshot/node.h"
#include "snapshot/pins.h"
#include "storage/lru_cache.h"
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

class PageFinder;

template <typename Value>
using ObjectCache = storage::LruCache<storage::ObjectId, Value, storage::ObjectId::Hash>;

// Reads the volumes in a store; VolumeWriter makes them. A new volume needs a guard from before it
// is written until a record or a pin has it, or a collection may take it. Thread-safe.
class Volumes {
 public:
  // Whether pages are worth a place in the cache. Those of a guest's long read would only push
  // others out. They are checked by their checksums alone, so evidence is not read that way.
  enum class Reuse { kLikely, kUnlikely };

  // Half of the cache is for nodes, since every read walks a tree. The other half is for pages,
  // since related snapshots have most of theirs in common, and every copy of an image its files.
  Volumes(storage::Store& store, uint64_t cache_bytes)
      : store_(store), nodes_(cache_bytes / 2), pages_(cache_bytes / 2) {}

  // Fills `buffer` from any offset inside the volume.
  Status Read(const Volume& volume, uint64_t offset, std::span<char> buffer,
              Reuse reuse = Reuse::kLikely);

  // Sorted extents outside which the volume is all zeros. Looks no lower than `level`, so they are
  // made of whole nodes of that level, and cost little to find.
  StatusOr<std::vector<Extent>> DataExtents(const Volume& volume, int level);

  // The volume with zeros added, up to `size_bytes`.
  StatusOr<Volume> Grow(Volume volume, uint64_t size_bytes);

  // The node with this id. The zero id gives a node of zeros.
  StatusOr<std::shared_ptr<const Node>> LoadNode(const storage::ObjectId& id);

  storage::Store& store() { return store_; }
  Pins& pins() { return pins_; }
  ObjectCache<Node>& nodes() { return nodes_; }
  uint64_t cached_bytes() const { return nodes_.used_bytes() + pages_.used_bytes(); }

 private:
  using Page = std::array<char, kPageBytes>;

  Status ReadPages(PageFinder& finder, uint64_t first, std::span<char> pages, Reuse reuse);

  storage::Store& store_;
  Pins pins_;
  ObjectCache<Node> nodes_;
  ObjectCache<Page> pages_;
};

// Finds the ids of a volume's pages without reading them. Neighbours share one walk of the tree.
class PageFinder {
 public:
  PageFinder(Volumes& volumes, const Volume& volume) : volumes_(volumes), volume_(volume) {}

  StatusOr<storage::ObjectId> At(uint64_t page);

 private:
  Volumes& volumes_;
  const Volume volume_;
  std::shared_ptr<const Node> leaf_;
  uint64_t leaf_number_ = 0;
};

}  // namespace snapvm::snapshot
