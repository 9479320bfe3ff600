// A block: some objects of a bundle, compressed together. See audit/README.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/keys.h"
#include "base/units.h"

namespace snapvm::audit {

// To read one object, its whole block is decompressed. Larger blocks hardly compress better.
inline constexpr size_t kMaxBlockBodyBytes = 128 * kKiB;
inline constexpr size_t kMaxBlockObjects = 256;
inline constexpr size_t kMaxBlockBytes = kMaxBlockBodyBytes + 32 * kKiB;

// How many deltas may lie between an object and one that is whole.
inline constexpr uint32_t kMaxDeltaChain = 16;

// What a block says of one object. Only hashing its content shows that the id is right.
struct BlockEntry {
  Hash id;
  Hash previous;        // The object whose place it takes. Zero: none is named.
  bool delta = false;   // Whether its bytes are a delta against `previous`.
  uint32_t offset = 0;  // Of its bytes in the body.
  uint32_t size_bytes = 0;
};

struct Block {
  std::vector<BlockEntry> entries;  // At least one.
  std::string_view packed_body;     // Points into what was parsed.

  // Nothing unless it has exactly the size that the entries give it.
  std::optional<std::string> UnpackBody() const;
};

// Nothing if it is malformed. Any bytes are safe to pass, and none are decompressed.
std::optional<Block> ParseBlock(std::string_view payload);

// The same for format 1, in which each object has a frame to itself.
std::optional<Block> ParseLoneObject(std::string_view payload);

class BlockBuilder {
 public:
  bool empty() const { return count_ == 0; }
  bool HasRoomFor(std::string_view bytes) const {
    return count_ < kMaxBlockObjects && body_.size() + bytes.size() <= kMaxBlockBodyBytes;
  }

  // `bytes` are the content or the delta: from one byte to a page.
  void Add(const Hash& id, std::string_view bytes, const Hash& previous = {}, bool delta = false);

  // Returns the frame's payload, and begins a new block.
  std::string Finish();

 private:
  size_t count_ = 0;
  std::string table_;
  std::string body_;
};

}  // namespace snapvm::audit
