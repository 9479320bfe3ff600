// VMCOREINFO does not describe these lists, so this relies on what mm/page_alloc.c has had since
// Linux 5.14, and checks each part of it:
//
// - In `struct zone`, the pointer to its node is followed by `per_cpu_pageset`. Adding a CPU's own
//   offset, which is whole pages, gives that CPU's `struct per_cpu_pages`.
// - That has a few counts, and then the list heads: three for each order from 0 to 3, and up to
//   three for huge pages. The second is for a process's ordinary pages.

#include "vmm/guest/memory/cpu_lists.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "vmm/free_pages/page_layout.h"
#include "vmm/guest/memory/probe_pages.h"

namespace snapvm::guest {
namespace {

using vmm::kLinksBytes;

constexpr std::array<uint32_t, 15> kListOrders = {0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 9, 9, 9};
constexpr size_t kMinLists = 12;
constexpr uint64_t kMaxCountsBytes = 64;
constexpr int kMaxZones = 8;

Status UnknownLists() {
  return absl::NotFoundError("the kernel's per-CPU lists of free pages have an unknown form");
}

bool IsDescriptorLinks(const v1::PageLayout& layout, uint64_t address) {
  const v1::PageLayout::Range& last = *layout.ranges().rbegin();
  const uint64_t distance = address - layout.links_offset() - layout.virtual_address();
  return distance % layout.descriptor_bytes() == 0 &&
         distance / layout.descriptor_bytes() < last.first_frame() + last.frames();
}

// Each zone's `per_cpu_pageset`. Zones with no memory share one.
StatusOr<std::set<uint64_t>> FindPageSets(const KernelMemory& memory) {
  StatusOr<uint64_t> node = memory.Info("SYMBOL(contig_page_data)");
  if (!node.ok()) {
    ASSIGN_OR_RETURN(const uint64_t nodes, memory.Info("SYMBOL(node_data)"));
    ASSIGN_OR_RETURN(node, memory.ReadWord(nodes));
  }
  ASSIGN_OR_RETURN(const uint64_t zones_offset, memory.Info("OFFSET(pglist_data.node_zones)"));
  ASSIGN_OR_RETURN(const uint64_t count_offset, memory.Info("OFFSET(pglist_data.nr_zones)"));
  ASSIGN_OR_RETURN(const uint64_t zone_bytes, memory.Info("SIZE(zone)"));
  ASSIGN_OR_RETURN(const uint64_t count, memory.ReadWord(*node + count_offset));
  if (static_cast<uint32_t>(count) > kMaxZones) return UnknownLists();
  std::set<uint64_t> page_sets;
  for (uint32_t zone = 0; zone < static_cast<uint32_t>(count); ++zone) {
    std::array<uint64_t, 32> words{};
    RETURN_IF_ERROR(memory.Read(*node + zones_offset + zone * zone_bytes,
                                {reinterpret_cast<char*>(words.data()), sizeof words}));
    const auto found = std::find(words.begin(), words.end() - 1, *node);
    if (found == words.end() - 1) return UnknownLists();
    page_sets.insert(found[1]);
  }
  return page_sets;
}

// The head of the list onto which this CPU frees a process's pages.
StatusOr<uint64_t> FindOwnList(const KernelMemory& memory, const v1::PageLayout& layout) {
  constexpr int kMaxNewerPages = 256;
  ASSIGN_OR_RETURN(ProbePages probe, ProbePages::Allocate());
  probe.Free();
  uint64_t links = layout.virtual_address() + layout.links_offset() +
                   probe.frames()[probe.frames().size() / 2] * layout.descriptor_bytes();
  for (int i = 0; i < kMaxNewerPages; ++i) {
    ASSIGN_OR_RETURN(links, memory.ReadWord(links + 8));
    if (!IsDescriptorLinks(layout, links)) return links;
  }
  return UnknownLists();
}

// How many list heads stand in a row from `address`. None unless the row starts there.
StatusOr<size_t> CountHeads(const KernelMemory& memory, const v1::PageLayout& layout,
                            uint64_t address) {
  std::array<uint64_t, 1 + 2 * kListOrders.size()> words{};
  RETURN_IF_ERROR(memory.Read(address - 8, {reinterpret_cast<char*>(words.data()), sizeof words}));
  if (vmm::IsKernelAddress(words[0])) return 0;
  size_t count = 0;
  for (; count < kListOrders.size(); ++count, address += kLinksBytes) {
    const uint64_t first = words[1 + 2 * count];
    const uint64_t last = words[2 + 2 * count];
    const bool empty = first == address && last == address;
    if (!empty && !(IsDescriptorLinks(layout, first) && IsDescriptorLinks(layout, last))) break;
  }
  return count;
}

// Adds this CPU's rows of heads, and lowers `lists` to the length of the shortest.
Status AddOwnRows(const KernelMemory& memory, const std::set<uint64_t>& page_sets,
                  v1::PageLayout& layout, size_t& lists) {
  ASSIGN_OR_RETURN(const uint64_t own_list, FindOwnList(memory, layout));
  const uint64_t own_row = own_list - kLinksBytes;
  const auto fits = [&](uint64_t set) { return (own_row - set) % kPageBytes <= kMaxCountsBytes; };
  if (std::ranges::count_if(page_sets, fits) != 1) return UnknownLists();
  const uint64_t distance = own_row - *std::ranges::find_if(page_sets, fits);
  for (const uint64_t page_set : page_sets) {
    const uint64_t row = page_set + distance;
    ASSIGN_OR_RETURN(const size_t count, CountHeads(memory, layout, row));
    if (count < kMinLists) return UnknownLists();
    lists = std::min(lists, count);
    const uint64_t last_byte = count * kLinksBytes - 1;
    ASSIGN_OR_RETURN(const Extent start, memory.Translate(row));
    ASSIGN_OR_RETURN(const Extent end, memory.Translate(row + last_byte));
    if (end.offset != start.offset + last_byte) return UnknownLists();
    v1::PageLayout::ListHeads& heads = *layout.add_list_heads();
    heads.set_virtual_address(row);
    heads.set_physical_address(start.offset);
  }
  return OkStatus();
}

}  // namespace

Status AddCpuLists(const KernelMemory& memory, v1::PageLayout& layout) {
  ASSIGN_OR_RETURN(const std::set<uint64_t> page_sets, FindPageSets(memory));
  cpu_set_t all;
  if (sched_getaffinity(0, sizeof all, &all) != 0) return ErrnoError("list the CPUs");
  Status status;
  size_t lists = kListOrders.size();
  for (int cpu = 0; cpu < CPU_SETSIZE && status.ok(); ++cpu) {
    if (!CPU_ISSET(cpu, &all)) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    status = sched_setaffinity(0, sizeof one, &one) == 0
                 ? AddOwnRows(memory, page_sets, layout, lists)
                 : ErrnoError("move to a CPU");
  }
  // Commands would inherit the one CPU.
  SNAPVM_CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
  if (status.ok()) {
    layout.mutable_list_orders()->Add(kListOrders.begin(), kListOrders.begin() + lists);
  } else {
    layout.clear_list_heads();
  }
  return status;
}

}  // namespace snapvm::guest
