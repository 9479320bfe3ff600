// Keeps the content of an image's files in one scratch file, until it is known which of them
// survive the later layers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/import/file.h"
#include "snapshot/import/stream.h"

namespace snapvm::snapshot {

// The block of the file system that is being made.
inline constexpr uint64_t kBlockBytes = 4096;

inline constexpr uint64_t BlocksFor(uint64_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes;
}

// Where a file's bytes are. What no run covers is zeros.
struct Content {
  struct Run {
    uint64_t file_offset;  // A multiple of kBlockBytes.
    uint64_t spool_offset;
    uint64_t size;  // A multiple of kBlockBytes, unless the run ends the file.
  };

  uint64_t size = 0;
  std::vector<Run> runs;  // In order.
};

class Spool {
 public:
  explicit Spool(File& file) : file_(file) {}

  // Adds `bytes` at `offset` to `content`, whose size is set and holds them. Offsets only go up,
  // and one content is written at a time. Blocks of zeros are left out.
  Status Append(Content& content, uint64_t offset, std::string_view bytes);
  Status Finish(Content& content);

  // Writes out all finished content.
  Status Flush();

  // The spool and `content` must outlive the stream.
  Stream Open(const Content& content);

 private:
  Status Read(uint64_t spool_offset, std::span<char> buffer);
  Status AddBlock(Content& content, uint64_t offset, std::string_view block);

  File& file_;
  uint64_t flushed_bytes_ = 0;
  std::string unflushed_;
  // The start of a block that has not come whole.
  std::string partial_;
  uint64_t partial_offset_ = 0;
};

}  // namespace snapvm::snapshot
