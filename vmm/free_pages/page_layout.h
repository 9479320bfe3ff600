// Where a guest's kernel notes which of its pages are free. page_layout.proto defines the terms.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::vmm {

// A guest's memory is at physical address 0, but for what lies past 3 GiB, which is at 4 GiB.
// Nothing if these bytes are not all in one of those two parts.
std::optional<uint64_t> MemoryOffsetOf(uint64_t physical_address, uint64_t size);
uint64_t PhysicalAddressOf(uint64_t memory_offset);

inline bool IsKernelAddress(uint64_t virtual_address) { return virtual_address >> 56 == 0xff; }

// The size of a pair of links.
inline constexpr uint64_t kLinksBytes = 16;

// A guest.v1.PageLayout that has been checked: no field leaves its descriptor, and no frame,
// descriptor or list head lies outside the guest's memory or is given twice. It may still be a lie.
struct PageLayout {
  struct Range {
    uint64_t first_frame = 0;
    uint64_t frames = 0;
    uint64_t offset = 0;  // Of its descriptors, in the guest's memory.
  };
  struct List {
    uint64_t head_address = 0;  // Virtual.
    uint64_t head_offset = 0;   // In the guest's memory.
    uint32_t order = 0;
  };

  static constexpr size_t kMaxEncodedBytes = 256 * 1024;
  static constexpr uint32_t kMaxOrder = 13;
  static constexpr int kMaxListsInRow = 32;

  // An error says why the agent gave no layout, or what is wrong with the one that it gave.
  static StatusOr<PageLayout> Parse(std::string_view encoded, uint64_t memory_bytes);

  uint32_t descriptor_bytes = 0;
  uint32_t flags_offset = 0;
  uint32_t links_offset = 0;
  uint32_t mapping_offset = 0;
  uint32_t order_offset = 0;
  uint32_t compound_offset = 0;
  uint32_t type_offset = 0;
  uint32_t references_offset = 0;
  uint64_t owner_flags = 0;
  uint32_t buddy_type = 0;
  uint32_t max_order = 0;
  uint64_t virtual_address = 0;
  std::vector<Range> ranges;  // Sorted by frame.
  std::vector<List> lists;
};

}  // namespace snapvm::vmm
