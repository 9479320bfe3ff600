#include "vmm/free_pages/finder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

namespace snapvm::vmm {
namespace {

static_assert(std::endian::native == std::endian::little, "as the guests are");

template <typename Number>
Number NumberAt(const char* bytes) {
  Number number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

// A page of a block that is in use can be blank too: the kernel counts references only in the first
// descriptor of a block. So no page is taken to be free for being blank. It must be in a block that
// the allocator itself names, and that block must be blank throughout. Blocks are aligned, so any
// other block that overlapped it would either start inside it, where that would show, or hold all
// of it. A wrong order, read while the kernel was writing it, therefore does no harm.
class Finder {
 public:
  Finder(const PageLayout& layout, std::span<const Extent> written, const PageReader& read)
      : layout_(layout),
        written_(written),
        read_(read),
        frames_per_page_(kPageBytes / layout.descriptor_bytes) {}

  StatusOr<FreePages> Find() && {
    for (const PageLayout::Range& range : layout_.ranges) FindBuddyBlocks(range);
    for (const PageLayout::List& list : layout_.lists) FindListedBlocks(list);
    RETURN_IF_ERROR(status_);
    found_.extents = JoinExtents(std::move(found_.extents), 0);
    return std::move(found_);
  }

 private:
  // A freed page joins its free neighbours, and the kernel then marks the start of the whole block.
  void FindBuddyBlocks(const PageLayout::Range& range) {
    const Extent descriptors{range.offset, range.frames * layout_.descriptor_bytes};
    const auto frame_at = [&](uint64_t offset) {
      const uint64_t inside = std::clamp(offset, descriptors.offset, descriptors.end());
      return range.first_frame + (inside - descriptors.offset) / layout_.descriptor_bytes;
    };
    uint64_t frame = 0;
    for (auto extent = std::ranges::upper_bound(written_, descriptors.offset, {}, &Extent::end);
         extent != written_.end() && extent->offset < descriptors.end(); ++extent) {
      const uint64_t end = frame_at(extent->end());
      for (frame = std::max(frame, frame_at(extent->offset)); frame < end;) {
        const char* const descriptor = DescriptorOf(frame);
        if (descriptor == nullptr) return;
        const std::optional<uint64_t> order = BuddyOrder(descriptor);
        frame += order && AddBlock(frame, *order) ? uint64_t{1} << *order : 1;
      }
    }
  }

  // The kernel links a block only once it is free, and unlinks it before it is used. So whatever
  // can be reached from the head is free, even in the middle of a change. Each member must point
  // back at the one before it, which also means that none is reached twice.
  void FindListedBlocks(const PageLayout::List& list) {
    const uint64_t first = WordAt(list.head_offset);
    const uint64_t last = WordAt(list.head_offset + 8);
    if ((first == list.head_address) != (last == list.head_address)) found_.complete = false;
    uint64_t previous = list.head_address;
    for (uint64_t next = first; next != list.head_address;) {
      const uint64_t distance = next - layout_.links_offset - layout_.virtual_address;
      const uint64_t frame = distance / layout_.descriptor_bytes;
      const std::optional<uint64_t> offset = OffsetOfDescriptor(frame);
      // The rest of the list is older still.
      if (offset && !WasWritten(*offset)) return;
      const char* const descriptor = DescriptorOf(frame);
      if (descriptor == nullptr || distance % layout_.descriptor_bytes != 0 ||
          !IsBlank(descriptor) ||
          NumberAt<uint64_t>(descriptor + layout_.links_offset + 8) != previous) {
        found_.complete = false;
        return;
      }
      previous = std::exchange(next, NumberAt<uint64_t>(descriptor + layout_.links_offset));
      AddBlock(frame, list.order);
    }
  }

  // For a block whose first descriptor has passed. Returns whether the rest does.
  bool AddBlock(uint64_t first_frame, uint64_t order) {
    if (order > layout_.max_order) return false;
    const uint64_t frames = uint64_t{1} << order;
    if (first_frame % frames != 0) return false;
    for (uint64_t frame = first_frame + 1; frame < first_frame + frames; ++frame) {
      const char* const descriptor = DescriptorOf(frame);
      if (descriptor == nullptr || !IsBlank(descriptor)) return false;
    }
    const uint64_t size = frames * kPageBytes;
    const std::optional<uint64_t> offset = MemoryOffsetOf(first_frame * kPageBytes, size);
    if (offset) AppendExtent(found_.extents, {*offset, size});
    return offset.has_value();
  }

  std::optional<uint64_t> BuddyOrder(const char* descriptor) const {
    if (NumberAt<uint32_t>(descriptor + layout_.type_offset) != layout_.buddy_type ||
        NumberAt<uint32_t>(descriptor + layout_.references_offset) != 0 ||
        !IsKernelAddress(NumberAt<uint64_t>(descriptor + layout_.links_offset)) ||
        !IsKernelAddress(NumberAt<uint64_t>(descriptor + layout_.links_offset + 8))) {
      return std::nullopt;
    }
    return NumberAt<uint64_t>(descriptor + layout_.order_offset);
  }

  bool IsBlank(const char* descriptor) const {
    return NumberAt<uint32_t>(descriptor + layout_.references_offset) == 0 &&
           NumberAt<uint32_t>(descriptor + layout_.type_offset) == UINT32_MAX &&
           NumberAt<uint64_t>(descriptor + layout_.mapping_offset) == 0 &&
           (NumberAt<uint64_t>(descriptor + layout_.flags_offset) & layout_.owner_flags) == 0 &&
           (NumberAt<uint64_t>(descriptor + layout_.compound_offset) & 1) == 0;
  }

  bool WasWritten(uint64_t offset) const {
    const auto extent = std::ranges::upper_bound(written_, offset, {}, &Extent::end);
    return extent != written_.end() && extent->offset <= offset;
  }

  std::optional<uint64_t> OffsetOfDescriptor(uint64_t frame) const {
    auto range =
        std::ranges::upper_bound(layout_.ranges, frame, {}, &PageLayout::Range::first_frame);
    if (range == layout_.ranges.begin()) return std::nullopt;
    --range;
    if (frame - range->first_frame >= range->frames) return std::nullopt;
    return range->offset + (frame - range->first_frame) * layout_.descriptor_bytes;
  }

  uint64_t WordAt(uint64_t offset) {
    const char* const word = Load(offset);
    return word == nullptr ? 0 : NumberAt<uint64_t>(word);
  }

  // These two return null for what is not there or cannot be read, and otherwise a pointer that is
  // good until the next call of either.
  const char* DescriptorOf(uint64_t frame) {
    if (!first_frame_ || frame - *first_frame_ >= frames_per_page_) {
      const uint64_t first = frame - frame % frames_per_page_;
      const std::optional<uint64_t> offset = OffsetOfDescriptor(first);
      if (!offset || Load(*offset) == nullptr) return nullptr;
      first_frame_ = first;
    }
    return &page_[(frame - *first_frame_) * layout_.descriptor_bytes];
  }

  const char* Load(uint64_t offset) {
    const uint64_t page_offset = offset - offset % kPageBytes;
    if (status_.ok() && page_offset != page_offset_) {
      first_frame_.reset();
      page_offset_ = page_offset;
      status_ = read_(page_offset, page_);
    }
    return status_.ok() ? &page_[offset % kPageBytes] : nullptr;
  }

  const PageLayout& layout_;
  const std::span<const Extent> written_;
  const PageReader& read_;
  const uint64_t frames_per_page_;
  FreePages found_;
  Status status_;
  std::array<char, kPageBytes> page_{};
  std::optional<uint64_t> page_offset_;
  std::optional<uint64_t> first_frame_;  // Whose descriptor begins `page_`.
};

}  // namespace

StatusOr<FreePages> FindFreePages(const PageLayout& layout, std::span<const Extent> written,
                                  const PageReader& read) {
  return Finder(layout, written, read).Find();
}

}  // namespace snapvm::vmm
