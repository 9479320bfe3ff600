// Pages that were written and are not in the store yet.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/extent.h"
#include "base/fd.h"
#include "snapshot/page_arena.h"
#include "snapshot/volume_writer.h"

namespace snapvm::snapshot {

// Keeps its pages in memory up to a limit, and the rest in a scratch file. If that cannot be
// written, up to 256 MiB more stay in memory, so that a guest rides out a volume that is briefly
// full. Offsets and sizes are whole pages. Const methods may run at the same time as one another,
// but not as Write.
class Overlay {
 public:
  Overlay(std::string scratch_directory, uint64_t memory_limit_bytes)
      : scratch_directory_(std::move(scratch_directory)),
        memory_limit_pages_(memory_limit_bytes / kPageBytes) {}

  // After a failure, each page has its old content or its new.
  Status Write(uint64_t offset, std::string_view data);

  bool empty() const { return present_.empty(); }
  uint64_t pages() const { return pages_; }
  bool Has(uint64_t offset) const;

  // All the pages must be here.
  Status Read(uint64_t offset, std::span<char> buffer) const;

  // Passes `take` all the pages, in order, as runs with their offsets.
  Status ForEachRun(const std::function<Status(uint64_t, std::string_view)>& take) const;

  // The volume `base` with these pages in it.
  StatusOr<WrittenVolume> ApplyTo(Volumes& volumes, const Volume& base, WriteOptions options) const;

 private:
  static constexpr size_t kGroupPages = 512;

  Status Spill(uint64_t page, std::string_view run);
  void Keep(uint64_t page, std::string_view content);
  std::vector<Extent> RunsIn(uint64_t group) const;
  void Mark(uint64_t page);

  std::string scratch_directory_;
  uint64_t memory_limit_pages_;
  std::map<uint64_t, std::bitset<kGroupPages>> present_;
  uint64_t pages_ = 0;  // In present_.
  PageArena arena_;
  absl::flat_hash_map<uint64_t, char*> in_memory_;  // In the arena.
  Fd spill_;  // Sparse: a page that is not in memory is at its own offset.
};

}  // namespace snapvm::snapshot
