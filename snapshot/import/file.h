// The files of an import. The importer runs in a jail and holds none: the daemon reads and writes
// them on its behalf.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "base/status.h"

namespace snapvm::snapshot {

class File {
 public:
  virtual ~File() = default;

  // Fills `buffer`, which must end inside the file.
  virtual Status Read(uint64_t offset, std::span<char> buffer) = 0;
  virtual Status Write(uint64_t offset, std::string_view bytes) = 0;
};

// It begins empty.
class DiskFile : public File {
 public:
  // Makes it so many zeros. Once, before any read or write.
  virtual Status SetSize(uint64_t bytes) = 0;
};

// Copies a piece of a file's content, of at most 256 KiB, to a block's start on the new disk.
using CopyToDisk =
    std::function<Status(uint64_t spool_offset, uint64_t size, uint64_t disk_offset)>;

}  // namespace snapvm::snapshot
