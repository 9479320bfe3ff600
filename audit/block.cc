#include "audit/block.h"

#include <utility>

#include "base/text.h"
#include "storage/compression.h"

namespace snapvm::audit {
namespace {

enum BlockEntryKind : char { kWholeObject = 0, kWholeWithPrevious = 1, kDeltaObject = 2 };

constexpr size_t kBlockNumberBytes = 2;

std::string BlockNumber(size_t number) {
  return {static_cast<char>(number), static_cast<char>(number >> 8)};
}

// Each of these consumes the start of `rest`. It gives zero if there is too little.

uint32_t TakeBlockNumber(std::string_view& rest) {
  if (rest.size() < kBlockNumberBytes) return 0;
  const uint32_t number = static_cast<uint8_t>(rest[0]) | static_cast<uint8_t>(rest[1]) << 8;
  rest.remove_prefix(kBlockNumberBytes);
  return number;
}

Hash TakeBlockId(std::string_view& rest) {
  if (rest.size() < Hash::kBytes) return {};
  return Hash::FromBytes(std::exchange(rest, rest.substr(Hash::kBytes)).substr(0, Hash::kBytes));
}

}  // namespace

std::optional<std::string> Block::UnpackBody() const {
  return storage::Decompress(packed_body, entries.back().offset + entries.back().size_bytes);
}

std::optional<Block> ParseBlock(std::string_view payload) {
  const uint32_t count = TakeBlockNumber(payload);
  if (count == 0 || count > kMaxBlockObjects) return std::nullopt;
  Block block{.entries = std::vector<BlockEntry>(count)};
  uint32_t body_bytes = 0;
  for (BlockEntry& entry : block.entries) {
    entry.id = TakeBlockId(payload);
    entry.size_bytes = TakeBlockNumber(payload);
    entry.offset = std::exchange(body_bytes, body_bytes + entry.size_bytes);
    if (entry.id.zero() || entry.size_bytes == 0 || entry.size_bytes > kPageBytes ||
        body_bytes > kMaxBlockBodyBytes || payload.empty()) {
      return std::nullopt;
    }
    const char kind = payload.front();
    payload.remove_prefix(1);
    if (kind == kWholeObject) continue;
    entry.previous = TakeBlockId(payload);
    entry.delta = kind == kDeltaObject;
    if (entry.previous.zero() || (!entry.delta && kind != kWholeWithPrevious)) return std::nullopt;
  }
  block.packed_body = payload;
  return block;
}

std::optional<Block> ParseLoneObject(std::string_view payload) {
  const Hash id = TakeBlockId(payload);
  if (id.zero() || payload.empty() || payload.size() > 1 + kPageBytes) return std::nullopt;
  // Only pages were compressed.
  const size_t size = payload.front() == storage::kPlain ? payload.size() - 1 : kPageBytes;
  return Block{{{.id = id, .size_bytes = static_cast<uint32_t>(size)}}, payload};
}

void BlockBuilder::Add(const Hash& id, std::string_view bytes, const Hash& previous, bool delta) {
  SNAPVM_CHECK(HasRoomFor(bytes) && !bytes.empty() && bytes.size() <= kPageBytes);
  table_.append(id.bytes()).append(BlockNumber(bytes.size()));
  table_.push_back(previous.zero() ? kWholeObject : delta ? kDeltaObject : kWholeWithPrevious);
  if (!previous.zero()) table_ += previous.bytes();
  body_ += bytes;
  ++count_;
}

std::string BlockBuilder::Finish() {
  std::string payload = Cat(BlockNumber(count_), table_, storage::Compress(body_));
  count_ = 0;
  table_.clear();
  body_.clear();
  return payload;
}

}  // namespace snapvm::audit
