// Pages that were written or discarded, and are not in the store yet.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/extent.h"
#include "base/fd.h"
#include "snapshot/page_arena.h"
#include "snapshot/page_set.h"
#include "snapshot/volume_writer.h"

namespace snapvm::snapshot {

// Keeps its pages in memory up to a limit, and the rest in a scratch file. If that cannot be
// written, up to 256 MiB more stay in memory, so that a guest rides out a volume that is briefly
// full. Offsets and sizes are whole pages. Const methods may run at the same time as one another,
// but not as the others.
class Overlay {
 public:
  Overlay(std::string scratch_directory, uint64_t memory_limit_bytes)
      : scratch_directory_(std::move(scratch_directory)),
        memory_limit_pages_(memory_limit_bytes / kPageBytes) {}

  // After a failure, each page has its old content or its new.
  Status Write(uint64_t offset, std::string_view data);

  // Makes the pages zeros, and gives back the room of those that were written. It costs what was
  // written there, whatever the size.
  void Discard(Extent extent);

  // Takes in the changes of an overlay that lies on top of this one.
  Status Merge(const Overlay& newer);

  bool empty() const { return written_.size() == 0 && discarded_.empty(); }
  const PageSet& written() const { return written_; }
  size_t discarded_extents() const { return discarded_.size(); }

  // Whether the page was written or discarded; and whether any in `range` was.
  bool Has(uint64_t offset) const;
  bool HasAny(Extent range) const;

  // It must have all the pages.
  Status Read(uint64_t offset, std::span<char> buffer) const;

  // The volume `base` with these changes in it.
  StatusOr<WrittenVolume> ApplyTo(Volumes& volumes, const Volume& base, WriteOptions options) const;

 private:
  Status Spill(uint64_t page, std::string_view run);
  void Keep(uint64_t page, std::string_view content);
  void Forget(Extent run);
  bool AnyDiscarded(Extent range) const;

  std::string scratch_directory_;
  uint64_t memory_limit_pages_;
  PageSet written_;
  // Ends by offsets, none touching another. A page that is in `written_` too was written since.
  std::map<uint64_t, uint64_t> discarded_;
  PageArena arena_;
  std::vector<char*> unused_;                       // In the arena.
  absl::flat_hash_map<uint64_t, char*> in_memory_;  // In the arena.
  Fd spill_;  // Sparse: a page that is not in memory is at its own offset.
};

}  // namespace snapvm::snapshot
