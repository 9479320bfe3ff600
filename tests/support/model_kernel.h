// Memory in which pages are allocated and freed as Linux does it, one store at a time.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>

#include "base/extent.h"
#include "snapvm/guest/v1/page_layout.pb.h"

namespace snapvm {

// Frame 0 has the list heads, the descriptors follow, and the frames from kFirstFrame on are free.
class ModelKernel {
 public:
  static constexpr uint64_t kFrames = 1024;
  static constexpr uint64_t kFirstFrame = 256;
  static constexpr uint64_t kMemoryBytes = kFrames * kPageBytes;
  static constexpr uint32_t kMaxOrder = 8;
  static constexpr uint32_t kListOrders = 3;  // The orders that have a per-CPU list.
  static constexpr uint64_t kDescriptorBytes = 64;
  static constexpr uint32_t kBuddy = 0xf0000000;
  static constexpr uint64_t kAddress = 0xffff888000000000;  // The virtual one of offset 0.
  enum Field { kFlags = 0, kNext = 8, kPrevious = 16, kMapping = 24, kOrder = 40, kType = 48 };
  static constexpr int kReferences = 52;

  static guest::v1::PageLayout Layout() {
    guest::v1::PageLayout layout;
    layout.set_descriptor_bytes(kDescriptorBytes);
    layout.set_links_offset(kNext);
    layout.set_compound_offset(kNext);
    layout.set_mapping_offset(kMapping);
    layout.set_order_offset(kOrder);
    layout.set_type_offset(kType);
    layout.set_references_offset(kReferences);
    layout.set_owner_flags(0xfffff);
    layout.set_buddy_type(kBuddy);
    layout.set_max_order(kMaxOrder);
    layout.set_virtual_address(kAddress + At(0));
    layout.add_ranges()->set_frames(kFrames);
    layout.mutable_ranges(0)->set_physical_address(At(0));
    layout.add_list_heads()->set_virtual_address(kAddress);
    for (uint32_t order = 0; order < kListOrders; ++order) layout.add_list_orders(order);
    return layout;
  }

  // The offset of a frame's descriptor.
  static uint64_t At(uint64_t frame) { return kPageBytes + frame * kDescriptorBytes; }

  ModelKernel() {
    for (uint64_t head = 0; head <= BuddyHead(kMaxOrder); head += 16) {
      Set(head, kAddress + head);
      Set(head + 8, kAddress + head);
    }
    for (uint64_t frame = 0; frame < kFrames; ++frame) {
      Set(At(frame) + kFlags, uint64_t{1} << 60);  // Its zone.
      Set(At(frame) + kType, UINT32_MAX);
      Set<uint32_t>(At(frame) + kReferences, frame < kFirstFrame ? 1 : 0);
    }
    for (uint64_t frame = kFirstFrame; frame < kFrames; frame += 1 << kMaxOrder) {
      AddBuddy(frame, kMaxOrder);
    }
  }

  // Returns the first frame, or 0. Only that frame's descriptor shows that the block is in use.
  uint64_t Allocate(uint32_t order) {
    uint64_t frame = order < kListOrders ? First(order * 16) : 0;
    if (frame != 0) Unlink(frame);
    for (uint32_t found = order; frame == 0 && found <= kMaxOrder; ++found) {
      frame = First(BuddyHead(found));
      if (frame == 0) continue;
      RemoveBuddy(frame);
      for (uint32_t half = found; half-- > order;) AddBuddy(frame + (1 << half), half);
    }
    if (frame != 0) Set<uint32_t>(At(frame) + kReferences, 1);
    return frame;
  }

  void Free(uint64_t frame, uint32_t order) {
    Set<uint32_t>(At(frame) + kReferences, 0);
    if (order < kListOrders) return Link(frame, order * 16);
    Merge(frame, order);
  }

  // Moves the oldest block of a per-CPU list to the buddy allocator.
  void Drain(uint32_t order) {
    if (First(order * 16) == 0) return;
    const uint64_t frame = FrameOf(Get(order * 16 + 8));
    Unlink(frame);
    Merge(frame, order);
  }

  template <typename Number = uint64_t>
  Number Get(uint64_t offset) const {
    Number number = 0;
    std::memcpy(&number, &memory[offset], sizeof number);
    return number;
  }

  template <typename Number>
  void Set(uint64_t offset, Number number) {
    std::memcpy(&memory[offset], &number, sizeof number);
    if (on_store) on_store(offset);
  }

  std::string memory = std::string(kMemoryBytes, '\0');
  std::function<void(uint64_t offset)> on_store;  // Called after each.

 private:
  static constexpr uint64_t kPoison = 0xdead000000000100;

  static uint64_t BuddyHead(uint32_t order) { return (kListOrders + order) * 16; }
  static uint64_t FrameOf(uint64_t links) { return (links - kAddress - At(0)) / kDescriptorBytes; }

  uint64_t First(uint64_t head) const {
    return Get(head) == kAddress + head ? 0 : FrameOf(Get(head));
  }

  void Link(uint64_t frame, uint64_t head) {
    const uint64_t links = At(frame) + kNext;
    Set(Get(head) - kAddress + 8, kAddress + links);
    Set(links, Get(head));
    Set(links + 8, kAddress + head);
    Set(head, kAddress + links);
  }

  void Unlink(uint64_t frame) {
    const uint64_t links = At(frame) + kNext;
    Set(Get(links) - kAddress + 8, Get(links + 8));
    Set(Get(links + 8) - kAddress, Get(links));
    Set(links, kPoison);
    Set(links + 8, kPoison);
  }

  // In the worst order that a compiler might choose: until the last store, the order is stale.
  void AddBuddy(uint64_t frame, uint32_t order) {
    Link(frame, BuddyHead(order));
    Set(At(frame) + kType, kBuddy);
    Set<uint64_t>(At(frame) + kOrder, order);
  }

  void RemoveBuddy(uint64_t frame) {
    Unlink(frame);
    Set(At(frame) + kType, UINT32_MAX);
  }

  void Merge(uint64_t frame, uint32_t order) {
    for (; order < kMaxOrder; ++order) {
      const uint64_t buddy = frame ^ (1 << order);
      if (Get<uint32_t>(At(buddy) + kType) != kBuddy || Get(At(buddy) + kOrder) != order) break;
      RemoveBuddy(buddy);
      frame &= buddy;
    }
    AddBuddy(frame, order);
  }
};

}  // namespace snapvm
