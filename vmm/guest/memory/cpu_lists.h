// Finds the kernel's per-CPU lists of free pages, which have the pages that were freed last.
#pragma once

#include "base/status.h"
#include "snapvm/guest/v1/page_layout.pb.h"
#include "vmm/guest/memory/kernel_memory.h"

namespace snapvm::guest {

// Sets `list_heads` and `list_orders`, given the rest of `layout`. After an error it has neither.
// It can fail because the kernel was changing a list.
Status AddCpuLists(const KernelMemory& memory, v1::PageLayout& layout);

}  // namespace snapvm::guest
