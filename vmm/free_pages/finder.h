// Finds the pages that a guest's kernel has free, by reading the guest's memory.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/extent.h"
#include "base/status.h"
#include "vmm/free_pages/page_layout.h"

namespace snapvm::vmm {

// Fills a buffer of one page from its offset in the guest's memory.
using PageReader = std::function<Status(uint64_t offset, std::span<char> page)>;

struct FreePages {
  std::vector<Extent> extents;  // Sorted, and inside the guest's memory.
  // False if a vCPU was stopped while it changed a list, so that part of the list was not seen.
  bool complete = true;
};

// `read` gives the memory as it was at one instant. `written` is the sorted extents of whole pages
// that the guest has written since some earlier instant. Freeing a page writes descriptors, so the
// result has what was freed between the two and is still free. It may have older free pages too.
//
// The cost follows the written descriptors. Whatever the memory holds, each descriptor is looked at
// no more than a few times for each order. Fails only if `read` does.
StatusOr<FreePages> FindFreePages(const PageLayout& layout, std::span<const Extent> written,
                                  const PageReader& read);

}  // namespace snapvm::vmm
