#include "vmm/guest/memory/describe_pages.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "snapvm/guest/v1/page_layout.pb.h"
#include "vmm/free_pages/finder.h"
#include "vmm/guest/memory/cpu_lists.h"
#include "vmm/guest/memory/kernel_memory.h"
#include "vmm/guest/memory/probe_pages.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

// Every kernel has at least this many page flags. Above them are the page's zone and the like.
constexpr uint64_t kOwnerFlags = (1 << 20) - 1;

// The kernel goes on allocating while it is looked at.
constexpr int kMaxTries = 5;

Status CheckSettings() {
  // The kernel would find that a free page had lost its pattern, and report corruption.
  const std::string options = ReadSetting(AT_FDCWD, "/proc/cmdline");
  if (options.find("page_poison") != std::string::npos) {
    return absl::FailedPreconditionError("the kernel poisons free pages");
  }
  if (!ReadSetting(AT_FDCWD, "/proc/sys/vm/hugetlb_optimize_vmemmap").empty()) {
    return absl::FailedPreconditionError("the kernel may move the descriptors of huge pages");
  }
  return OkStatus();
}

Status AddFields(const KernelMemory& memory, v1::PageLayout& layout) {
  using Setter = void (v1::PageLayout::*)(uint32_t);
  constexpr std::pair<const char*, Setter> kFields[] = {
      {"SIZE(page)", &v1::PageLayout::set_descriptor_bytes},
      {"OFFSET(page.flags)", &v1::PageLayout::set_flags_offset},
      {"OFFSET(page.lru)", &v1::PageLayout::set_links_offset},
      {"OFFSET(page.mapping)", &v1::PageLayout::set_mapping_offset},
      {"OFFSET(page.private)", &v1::PageLayout::set_order_offset},
      {"OFFSET(page._mapcount)", &v1::PageLayout::set_type_offset},
      {"OFFSET(page._refcount)", &v1::PageLayout::set_references_offset},
      {"NUMBER(PAGE_BUDDY_MAPCOUNT_VALUE)", &v1::PageLayout::set_buddy_type}};
  for (const auto& [name, set] : kFields) {
    ASSIGN_OR_RETURN(const uint64_t value, memory.Info(name));
    (layout.*set)(static_cast<uint32_t>(value));
  }
  if (!std::has_single_bit(layout.descriptor_bytes()) || layout.descriptor_bytes() > kPageBytes) {
    return absl::FailedPreconditionError("the kernel's page descriptors do not fill whole pages");
  }
  // Under either name, it shares the first word of the links.
  layout.set_compound_offset(
      memory.Info("OFFSET(page.compound_head)").value_or(layout.links_offset()));
  ASSIGN_OR_RETURN(const uint64_t orders, memory.Info("LENGTH(zone.free_area)"));
  layout.set_max_order(orders - 1);
  layout.set_owner_flags(kOwnerFlags);

  // Each section of memory notes where frame 0's descriptor would be, with flags in the low bits.
  ASSIGN_OR_RETURN(const uint64_t roots, memory.Info("SYMBOL(mem_section)"));
  ASSIGN_OR_RETURN(const uint64_t offset, memory.Info("OFFSET(mem_section.section_mem_map)"));
  ASSIGN_OR_RETURN(const uint64_t first_section, memory.ReadWord(roots));
  ASSIGN_OR_RETURN(const uint64_t map, memory.ReadWord(first_section + offset));
  layout.set_virtual_address(map / kPageBytes * kPageBytes);
  return OkStatus();
}

// Frames that are not RAM, but share a page of descriptors with some that is, are never free.
Status AddRanges(const KernelMemory& memory, v1::PageLayout& layout) {
  const uint64_t size = layout.descriptor_bytes();
  const uint64_t per_page = kPageBytes / size;
  uint64_t frame = 0;
  for (const Extent& ram : memory.ram()) {
    frame = std::max(frame, ram.offset / kPageBytes / per_page * per_page);
    const uint64_t end = (ram.end() / kPageBytes + per_page - 1) / per_page * per_page;
    v1::PageLayout::Range* range = nullptr;
    while (frame < end) {
      ASSIGN_OR_RETURN(const Extent mapped,
                       memory.Translate(layout.virtual_address() + frame * size));
      if (range == nullptr || range->physical_address() + range->frames() * size != mapped.offset) {
        range = layout.add_ranges();
        range->set_first_frame(frame);
        range->set_physical_address(mapped.offset);
      }
      const uint64_t frames = std::min(end - frame, mapped.size / size);
      range->set_frames(range->frames() + frames);
      frame += frames;
    }
  }
  return OkStatus();
}

// The pages of descriptors that have these frames', as extents of the guest's memory.
std::vector<Extent> DescriptorPages(const vmm::PageLayout& layout,
                                    const std::vector<uint64_t>& frames) {
  std::vector<Extent> pages;
  for (const vmm::PageLayout::Range& range : layout.ranges) {
    for (const uint64_t frame : frames) {
      if (frame - range.first_frame >= range.frames) continue;
      const uint64_t offset = range.offset + (frame - range.first_frame) * layout.descriptor_bytes;
      pages.push_back({offset / kPageBytes * kPageBytes, kPageBytes});
    }
  }
  return JoinExtents(std::move(pages), 0);
}

// Runs the daemon's own search on pages that we hold, on some that we have just freed, and on
// samples from all over memory. It reads by physical address, as the daemon will.
Status TryLayout(const KernelMemory& memory, const v1::PageLayout& given) {
  constexpr uint64_t kSamples = 6;
  constexpr uint64_t kSampleFrames = 32;
  const uint64_t top = (memory.ram().back().end() + kMiB - 1) / kMiB * kMiB;
  ASSIGN_OR_RETURN(const vmm::PageLayout layout,
                   vmm::PageLayout::Parse(given.SerializeAsString(),
                                          vmm::MemoryOffsetOf(top - 1, 1).value_or(0) + 1));
  ASSIGN_OR_RETURN(const Fd flags_file, OpenFile("/proc/kpageflags", O_RDONLY));
  ASSIGN_OR_RETURN(const ProbePages held, ProbePages::Allocate());
  ASSIGN_OR_RETURN(ProbePages freed, ProbePages::Allocate());

  std::set<uint64_t> samples = {held.frames().front() / kSampleFrames * kSampleFrames};
  for (const Extent& ram : memory.ram()) {
    for (uint64_t i = 1; i <= kSamples; ++i) {
      const uint64_t frame = (ram.offset + ram.size / (kSamples + 1) * i) / kPageBytes;
      samples.insert(frame >> layout.max_order << layout.max_order);
    }
  }
  std::vector<uint64_t> frames(samples.begin(), samples.end());
  frames.insert(frames.end(), held.frames().begin(), held.frames().end());
  frames.insert(frames.end(), freed.frames().begin(), freed.frames().end());
  const std::vector<Extent> written = DescriptorPages(layout, frames);

  freed.Free();
  ASSIGN_OR_RETURN(const vmm::FreePages found,
                   vmm::FindFreePages(layout, written, [&](uint64_t offset, std::span<char> page) {
                     return memory.ReadPhysical(vmm::PhysicalAddressOf(offset), page);
                   }));
  const auto is_free = [&](uint64_t frame) {
    const uint64_t offset = vmm::MemoryOffsetOf(frame * kPageBytes, 1).value_or(UINT64_MAX);
    const auto extent = std::ranges::upper_bound(found.extents, offset, {}, &Extent::end);
    return extent != found.extents.end() && extent->offset <= offset;
  };

  bool agrees = std::ranges::none_of(held.frames(), is_free) &&
                (layout.lists.empty() || std::ranges::any_of(freed.frames(), is_free));
  bool any_buddy = false;
  for (const uint64_t first : samples) {
    std::array<uint64_t, kSampleFrames> flags{};
    RETURN_IF_ERROR(ReadExactlyAt(
        flags_file.get(), {reinterpret_cast<char*>(flags.data()), sizeof flags}, first * 8));
    for (uint64_t i = 0; i < kSampleFrames; ++i) {
      if (!is_free(first + i)) continue;
      any_buddy |= flags[i] != 0;
      agrees &= (flags[i] & ~(uint64_t{1} << KPF_BUDDY)) == 0;
    }
  }
  if (agrees && any_buddy) return OkStatus();
  return absl::InternalError("the kernel's page descriptors disagree with /proc/kpageflags");
}

StatusOr<v1::PageLayout> FindLayout() {
  RETURN_IF_ERROR(CheckSettings());
  ASSIGN_OR_RETURN(const KernelMemory memory, KernelMemory::Open());
  v1::PageLayout without_lists;
  RETURN_IF_ERROR(AddFields(memory, without_lists));
  RETURN_IF_ERROR(AddRanges(memory, without_lists));
  Status status;
  for (int i = 0; i < kMaxTries; ++i) {
    v1::PageLayout layout = without_lists;
    status = AddCpuLists(memory, layout);
    if (status.ok()) status = TryLayout(memory, layout);
    if (status.ok()) return layout;
  }
  RETURN_IF_ERROR(TryLayout(memory, without_lists));
  Warn(Annotate(status, "snapshots will keep the pages that were freed last"));
  return without_lists;
}

}  // namespace

std::string DescribePages() {
  const StatusOr<v1::PageLayout> layout = FindLayout();
  if (layout.ok()) return layout->SerializeAsString();
  v1::PageLayout none;
  none.set_problem(std::string(layout.status().message()));
  return none.SerializeAsString();
}

}  // namespace snapvm::guest
