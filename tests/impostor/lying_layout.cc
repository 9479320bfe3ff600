#include "tests/impostor/lying_layout.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/extent.h"
#include "base/fd.h"
#include "snapvm/guest/v1/page_layout.pb.h"

namespace snapvm::impostor {

std::string ForgeLayout(uint64_t memory_bytes) {
  // Order 0, links into the kernel, type 1 and no references.
  using Descriptor = std::array<uint64_t, 4>;
  constexpr Descriptor kFree = {0, UINT64_MAX, UINT64_MAX, 1};
  constexpr uint64_t kPerPage = kPageBytes / sizeof kFree;
  guest::v1::PageLayout layout;
  layout.set_descriptor_bytes(sizeof kFree);
  layout.set_links_offset(8);
  layout.set_type_offset(24);
  layout.set_references_offset(28);
  layout.set_buddy_type(1);

  const Fd page_map = OpenFile("/proc/self/pagemap", O_RDONLY).value();
  for (uint64_t frame = 0; frame < memory_bytes / kPageBytes; frame += kPerPage) {
    void* const page =
        mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    std::fill_n(static_cast<Descriptor*>(page), kPerPage, kFree);
    uint64_t entry = 0;
    SNAPVM_CHECK(ReadExactlyAt(page_map.get(), {reinterpret_cast<char*>(&entry), sizeof entry},
                               reinterpret_cast<uintptr_t>(page) / kPageBytes * sizeof entry)
                     .ok());
    guest::v1::PageLayout::Range& range = *layout.add_ranges();
    range.set_first_frame(frame);
    range.set_frames(kPerPage);
    range.set_physical_address(static_cast<uint32_t>(entry) * kPageBytes);
  }
  return layout.SerializeAsString();
}

}  // namespace snapvm::impostor
