#include "vmm/guest/memory/probe_pages.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/extent.h"
#include "base/fd.h"

namespace snapvm::guest {

StatusOr<ProbePages> ProbePages::Allocate() {
  constexpr size_t kPages = 16;
  constexpr uint64_t kFrameBits = (uint64_t{1} << 55) - 1;  // Of an entry in a page map.
  ASSIGN_OR_RETURN(const Fd page_map, OpenFile("/proc/self/pagemap", O_RDONLY));
  void* const start = mmap(nullptr, kPages * kPageBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (start == MAP_FAILED) return ErrnoError("allocate pages");
  ProbePages pages;
  pages.mapping_.reset(start, [](void* address) { munmap(address, kPages * kPageBytes); });
  pages.frames_.resize(kPages);
  RETURN_IF_ERROR(ReadExactlyAt(page_map.get(),
                                {reinterpret_cast<char*>(pages.frames_.data()), kPages * 8},
                                reinterpret_cast<uintptr_t>(start) / kPageBytes * 8));
  for (uint64_t& frame : pages.frames_) frame &= kFrameBits;
  return pages;
}

}  // namespace snapvm::guest
