#include "vmm/free_pages/page_layout.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/extent.h"
#include "base/text.h"
#include "base/units.h"
#include "snapvm/guest/v1/page_layout.pb.h"

namespace snapvm::vmm {
namespace {

// As in QEMU's `microvm` machine. If that ever moved the hole, a large guest's frames would lie in
// ours or past the end of its memory, and its layout would be refused.
constexpr uint64_t kHoleStart = 3 * kGiB;
constexpr uint64_t kHoleEnd = 4 * kGiB;

constexpr uint32_t kMinDescriptorBytes = 32;
constexpr uint32_t kMaxDescriptorBytes = 256;
constexpr size_t kMaxProblemBytes = 200;

Status BadLayout(std::string_view what) {
  return absl::InvalidArgumentError(Cat("its agent's page layout has ", what));
}

std::optional<uint64_t> OffsetInside(uint64_t address, uint64_t size, uint64_t memory_bytes) {
  const std::optional<uint64_t> offset = MemoryOffsetOf(address, size);
  if (!offset || size > memory_bytes || *offset > memory_bytes - size) return std::nullopt;
  return offset;
}

bool AnyOverlap(std::vector<Extent> extents) {
  std::ranges::sort(extents, {}, &Extent::offset);
  const auto overlap = [](const Extent& a, const Extent& b) { return a.end() > b.offset; };
  return std::ranges::adjacent_find(extents, overlap) != extents.end();
}

Status CheckFields(const PageLayout& layout) {
  const uint32_t size = layout.descriptor_bytes;
  if (!std::has_single_bit(size) || size < kMinDescriptorBytes || size > kMaxDescriptorBytes) {
    return BadLayout(Cat("descriptors of ", size, " bytes"));
  }
  const std::pair<uint64_t, uint64_t> fields[] = {
      {layout.flags_offset, 8},     {layout.links_offset, kLinksBytes}, {layout.mapping_offset, 8},
      {layout.order_offset, 8},     {layout.compound_offset, 8},        {layout.type_offset, 4},
      {layout.references_offset, 4}};
  for (const auto& [offset, bytes] : fields) {
    if (offset + bytes > size) return BadLayout("a field outside its descriptor");
  }
  if (layout.max_order > PageLayout::kMaxOrder) return BadLayout("blocks that are too large");
  if (layout.buddy_type == UINT32_MAX) return BadLayout("no type for free blocks");
  return OkStatus();
}

// These two add to `taken` the memory that the descriptors and the heads take.
Status AddRanges(const guest::v1::PageLayout& given, uint64_t memory_bytes, PageLayout& layout,
                 std::vector<Extent>& taken) {
  const uint64_t frames_per_page = kPageBytes / layout.descriptor_bytes;
  const uint64_t frame_limit = PhysicalAddressOf(memory_bytes) / kPageBytes;
  uint64_t next_frame = 0;
  for (const guest::v1::PageLayout::Range& range : given.ranges()) {
    const uint64_t first = range.first_frame();
    const uint64_t frames = range.frames();
    if (first > frame_limit || frames > frame_limit ||
        !OffsetInside(first * kPageBytes, frames * kPageBytes, memory_bytes)) {
      return BadLayout("frames outside the guest's memory");
    }
    if (first < next_frame || frames == 0) return BadLayout("ranges that are out of order");
    if (first % frames_per_page != 0 || frames % frames_per_page != 0 ||
        range.physical_address() % kPageBytes != 0) {
      return BadLayout("descriptors that do not fill whole pages");
    }
    const uint64_t size = frames * layout.descriptor_bytes;
    const std::optional<uint64_t> offset =
        OffsetInside(range.physical_address(), size, memory_bytes);
    if (!offset) return BadLayout("descriptors outside the guest's memory");
    layout.ranges.push_back({first, frames, *offset});
    taken.push_back({*offset, size});
    next_frame = first + frames;
  }
  return layout.ranges.empty() ? BadLayout("no frames") : OkStatus();
}

Status AddLists(const guest::v1::PageLayout& given, uint64_t memory_bytes, PageLayout& layout,
                std::vector<Extent>& taken) {
  if (given.list_orders_size() > PageLayout::kMaxListsInRow) return BadLayout("too many lists");
  std::vector<Extent> addresses;
  for (const guest::v1::PageLayout::ListHeads& row : given.list_heads()) {
    const uint64_t size = given.list_orders_size() * kLinksBytes;
    const std::optional<uint64_t> offset = OffsetInside(row.physical_address(), size, memory_bytes);
    if (!offset || *offset % 8 != 0 || row.virtual_address() > UINT64_MAX - size) {
      return BadLayout("list heads outside the guest's memory");
    }
    uint64_t skip = 0;
    for (const uint32_t order : given.list_orders()) {
      if (order > layout.max_order) return BadLayout("blocks that are too large");
      layout.lists.push_back({row.virtual_address() + skip, *offset + skip, order});
      skip += kLinksBytes;
    }
    taken.push_back({*offset, size});
    addresses.push_back({row.virtual_address(), size});
  }
  // Or several lists could have the same members, and each would be walked.
  return AnyOverlap(std::move(addresses)) ? BadLayout("lists with one address") : OkStatus();
}

}  // namespace

std::optional<uint64_t> MemoryOffsetOf(uint64_t physical_address, uint64_t size) {
  if (physical_address >= kHoleEnd) return physical_address - (kHoleEnd - kHoleStart);
  if (size > kHoleStart || physical_address > kHoleStart - size) return std::nullopt;
  return physical_address;
}

uint64_t PhysicalAddressOf(uint64_t memory_offset) {
  return memory_offset < kHoleStart ? memory_offset : memory_offset + (kHoleEnd - kHoleStart);
}

StatusOr<PageLayout> PageLayout::Parse(std::string_view encoded, uint64_t memory_bytes) {
  if (encoded.empty()) {
    return absl::UnavailableError("its agent is of an earlier release; a cold boot renews it");
  }
  guest::v1::PageLayout given;
  if (encoded.size() > kMaxEncodedBytes) return BadLayout("too many bytes");
  if (!given.ParseFromArray(encoded.data(), static_cast<int>(encoded.size()))) {
    return BadLayout("bytes that are no message");
  }
  if (!given.problem().empty()) {
    return absl::UnavailableError(Printable(given.problem(), kMaxProblemBytes));
  }
  PageLayout layout{.descriptor_bytes = given.descriptor_bytes(),
                    .flags_offset = given.flags_offset(),
                    .links_offset = given.links_offset(),
                    .mapping_offset = given.mapping_offset(),
                    .order_offset = given.order_offset(),
                    .compound_offset = given.compound_offset(),
                    .type_offset = given.type_offset(),
                    .references_offset = given.references_offset(),
                    .owner_flags = given.owner_flags(),
                    .buddy_type = given.buddy_type(),
                    .max_order = given.max_order(),
                    .virtual_address = given.virtual_address()};
  RETURN_IF_ERROR(CheckFields(layout));
  std::vector<Extent> taken;
  RETURN_IF_ERROR(AddRanges(given, memory_bytes, layout, taken));
  RETURN_IF_ERROR(AddLists(given, memory_bytes, layout, taken));
  if (AnyOverlap(std::move(taken))) return BadLayout("parts that overlap");
  return layout;
}

}  // namespace snapvm::vmm
