// Makes a new volume from an old one and some pages, at a cost that follows the pages alone.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/volume.h"

namespace snapvm::snapshot {

struct WrittenVolume {
  Volume volume;
  uint64_t changed_pages = 0;
  uint64_t added_bytes = 0;  // To the store.
  // With Sizing::kAlsoAlone: the changed pages and the nodes above them, each by itself.
  uint64_t changed_bytes = 0;
};

struct WriteOptions {
  // Sorted extents of whole pages that become zeros, whatever is written there. They cost only what
  // the old volume has in them.
  std::vector<Extent> zeroed;
  storage::Sizing sizing = storage::Sizing::kStoredOnly;
  size_t spare_cores = 0;  // Left for other work, if the host has more.
};

// Its memory is bounded however much is written. The old volume is never changed, so a writer can
// be dropped at any point. After an error it must be.
class VolumeWriter {
 public:
  // Fills a buffer of whole pages from an offset. Several threads call it at once.
  using PageSource = std::function<Status(uint64_t offset, std::span<char> pages)>;

  VolumeWriter(Volumes& volumes, const Volume& base, WriteOptions options = {})
      : volumes_(volumes), options_(std::move(options)), result_{base} {}

  // Replaces pages from `offset` on, which is the start of a page and past all earlier writes. If
  // `data` ends inside a page, the rest of that page becomes zeros.
  Status Write(uint64_t offset, std::string_view data);

  // The same for sorted extents of whole pages, which `source` has.
  Status Copy(std::span<const Extent> extents, const PageSource& source);

  // The new volume is durable with the store's next commit.
  StatusOr<WrittenVolume> Finish();

 private:
  struct Change {
    uint64_t page;
    storage::ObjectId id;
  };
  struct NewNode {
    storage::ObjectId id;
    std::string content;
    storage::ObjectId previous;
  };
  // What one thread takes from its source to the store at a time.
  struct Slice {
    std::vector<Extent> extents;
    size_t pages = 0;
    Status status;
    std::vector<Change> changes;
    int64_t data_pages_gained = 0;
    storage::PutSizes sizes;
  };

  Status StoreBuffered();
  Status StoreExtents(std::span<const Extent> extents, const PageSource& source);
  Status StoreSlices(std::vector<Slice>& slices, const PageSource& source);
  Status StoreSlice(Slice& slice, const PageSource& source) const;
  Status StoreTree(std::span<const Extent> zeroed);
  StatusOr<storage::ObjectId> Apply(const storage::ObjectId& id, int level, uint64_t first_page,
                                    std::span<const Change> changes, std::span<const Extent> zeroed,
                                    std::vector<NewNode>& made);

  Volumes& volumes_;
  const WriteOptions options_;
  WrittenVolume result_;
  uint64_t next_page_ = 0;
  std::vector<uint64_t> pages_;  // Written and not yet stored.
  std::string contents_;         // Of those pages.
  std::vector<Change> changes_;  // Stored and not yet in the tree.
};

}  // namespace snapvm::snapshot
