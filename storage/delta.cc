#include "storage/delta.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "storage/object.h"
#include "storage/varint.h"

namespace snapvm::storage {
namespace {

// To skip this many equal bytes would take as many as to repeat them.
constexpr size_t kMaxRepeatedBytes = 2;

// Most of a page is the same as before, and is passed over in strides.
constexpr size_t kStrideBytes = 256;

constexpr size_t kNodeMaskBytes = 2;

// The ids of a node's children. An absent one is empty.
using Children = std::array<std::string_view, 8 * kNodeMaskBytes>;

template <typename Word>
Word WordAt(std::string_view bytes, size_t offset) {
  Word word = 0;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

std::optional<std::string> MakePageDelta(std::string_view base, std::string_view page,
                                         size_t max_bytes) {
  std::string delta;
  size_t done = 0;
  size_t begin = 0;
  size_t end = 0;
  const auto append_piece = [&] {
    if (begin == end) return;
    AppendVarint(delta, begin - done);
    AppendVarint(delta, end - begin);
    delta += page.substr(begin, end - begin);
    done = end;
  };
  for (size_t at = 0; at < kPageBytes; at += sizeof(uint64_t)) {
    if (at % kStrideBytes == 0 && std::memcmp(&base[at], &page[at], kStrideBytes) == 0) {
      at += kStrideBytes - sizeof(uint64_t);
      continue;
    }
    const uint64_t difference = WordAt<uint64_t>(base, at) ^ WordAt<uint64_t>(page, at);
    if (difference == 0) continue;
    const size_t first = at + std::countr_zero(difference) / 8;
    if (first > end + kMaxRepeatedBytes) {
      append_piece();
      begin = first;
    }
    end = at + sizeof(uint64_t) - std::countl_zero(difference) / 8;
    if (delta.size() + end - begin > max_bytes) return std::nullopt;
  }
  append_piece();
  return delta;
}

std::optional<std::string> ApplyPageDelta(std::string page, std::string_view delta) {
  VarintReader reader = ReadVarints(delta);
  for (uint64_t offset = 0; !reader.ExpectAtEnd();) {
    uint32_t skip = 0;
    uint32_t size = 0;
    if (!reader.ReadVarint32(&skip) || !reader.ReadVarint32(&size) || size == 0 ||
        offset + skip + size > kPageBytes ||
        !reader.ReadRaw(page.data() + offset + skip, static_cast<int>(size))) {
      return std::nullopt;
    }
    offset += skip + size;
  }
  return page;
}

std::optional<Children> SplitNode(std::string_view node) {
  if (node.size() < kNodeMaskBytes) return std::nullopt;
  const uint16_t mask = WordAt<uint16_t>(node, 0);
  node.remove_prefix(kNodeMaskBytes);
  if (node.size() != std::popcount(mask) * ObjectId::kBytes) return std::nullopt;
  Children children;
  for (size_t i = 0; i < children.size(); ++i) {
    if ((mask >> i & 1) == 0) continue;
    children[i] = node.substr(0, ObjectId::kBytes);
    node.remove_prefix(ObjectId::kBytes);
  }
  return children;
}

void SetMaskBit(std::string& mask, size_t i) {
  mask[i / 8] = static_cast<char>(mask[i / 8] | 1 << i % 8);
}

std::string JoinNode(const Children& children) {
  std::string node(kNodeMaskBytes, '\0');
  for (size_t i = 0; i < children.size(); ++i) {
    if (!children[i].empty()) SetMaskBit(node, i);
    node += children[i];
  }
  return node;
}

// A mask of the children that stay, and then a node of the new ones.
std::optional<std::string> MakeNodeDelta(std::string_view base, std::string_view node) {
  const std::optional<Children> before = SplitNode(base);
  std::optional<Children> after = SplitNode(node);
  if (!before || !after) return std::nullopt;
  std::string kept(kNodeMaskBytes, '\0');
  for (size_t i = 0; i < after->size(); ++i) {
    if ((*after)[i] != (*before)[i]) continue;
    SetMaskBit(kept, i);
    (*after)[i] = {};
  }
  return kept + JoinNode(*after);
}

std::optional<std::string> ApplyNodeDelta(std::string_view base, std::string_view delta) {
  if (delta.size() < kNodeMaskBytes) return std::nullopt;
  const std::optional<Children> before = SplitNode(base);
  std::optional<Children> after = SplitNode(delta.substr(kNodeMaskBytes));
  if (!before || !after) return std::nullopt;
  for (size_t i = 0; i < after->size(); ++i) {
    if ((WordAt<uint16_t>(delta, 0) >> i & 1) != 0) (*after)[i] = (*before)[i];
  }
  return JoinNode(*after);
}

}  // namespace

std::optional<std::string> MakeDelta(std::string_view base, std::string_view content,
                                     size_t max_bytes) {
  const bool pages = base.size() == kPageBytes && content.size() == kPageBytes;
  std::optional<std::string> delta =
      pages ? MakePageDelta(base, content, max_bytes) : MakeNodeDelta(base, content);
  if (delta && delta->size() > max_bytes) return std::nullopt;
  return delta;
}

std::optional<std::string> ApplyDelta(std::string base, std::string_view delta) {
  return base.size() == kPageBytes ? ApplyPageDelta(std::move(base), delta)
                                   : ApplyNodeDelta(base, delta);
}

size_t MaxUsefulDeltaBytes(std::string_view content) {
  if (content.size() != kPageBytes) return content.size() * 3 / 4;
  size_t words = 0;
  for (size_t at = 0; at < kPageBytes; at += sizeof(uint64_t)) {
    words += WordAt<uint64_t>(content, at) != 0 ? 1 : 0;
  }
  return 16 + 3 * words;
}

}  // namespace snapvm::storage
