// The bytes of one file, and how they differ from another's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/disk/reader/blocks.h"

namespace snapvm::reader {

// The default is an empty file.
struct Content {
  // Blocks that follow one another both in the file and on the disk.
  struct Run {
    uint64_t position = 0;  // In the file.
    uint64_t block = 0;     // On the disk. 0 for a hole.
    uint64_t count = 0;

    uint64_t end() const { return position + count; }
  };

  Blocks* blocks = nullptr;
  uint64_t size_bytes = 0;
  std::vector<Run> runs;                // Sorted, and without holes.
  std::optional<std::string> in_inode;  // All of the bytes, in place of runs.

  // What is left of the run or the hole at `position`.
  Run RunAt(uint64_t position) const;

  // Fewer bytes at the end of the file.
  StatusOr<std::string> Read(uint64_t offset, uint64_t size) const;
};

// Outside `changed`, the two disks are the same. Reads only what could differ, and no holes.
StatusOr<bool> SameBytes(const Content& first, const Content& second, const BlockSet& changed);

// Must come before Hunks, and before the jail closes.
Status StartLineDiffs();

// A unified diff without its headings. Nothing if it would be longer than `max_bytes`.
StatusOr<std::optional<std::string>> Hunks(const std::string& first, const std::string& second,
                                           size_t max_bytes);

}  // namespace snapvm::reader
