#include "vmm/written_pages.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/thread.h"
#include "vmm/page_remapper.h"
#include "vmm/remap_plan.h"

namespace snapvm::vmm {
namespace {

// The interface of Linux 6.7, which Debian 12's headers predate. It is described in the kernel's
// Documentation/admin-guide/mm/pagemap.rst.
constexpr uint64_t kFeatureProtectUnpopulated = 1 << 13;
constexpr uint64_t kFeatureProtectAsync = 1 << 15;
constexpr uint64_t kScanProtectMatching = 1 << 0;
constexpr uint64_t kScanCheckAsync = 1 << 1;
constexpr uint64_t kIsWritten = 1 << 1;
constexpr uint64_t kIsFile = 1 << 2;
constexpr uint64_t kIsPresent = 1 << 3;
constexpr uint64_t kIsSwapped = 1 << 4;
constexpr uint64_t kIsZeroPage = 1 << 5;

struct ScanRegion {
  uint64_t start, end, categories;
};
struct ScanRequest {
  uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
  uint64_t inverted, all_of, any_of, reported;
};
constexpr unsigned long kPagemapScan = _IOWR('f', 16, ScanRequest);

// Written pages that are this close are protected by one call.
constexpr uint64_t kMaxProtectedGapBytes = 16 * kPageBytes;

Status EnableProtection(int userfaultfd) {
  uffdio_api api{.api = UFFD_API, .features = kFeatureProtectAsync | kFeatureProtectUnpopulated};
  if (ioctl(userfaultfd, UFFDIO_API, &api) == 0) return OkStatus();
  return ErrnoError("ask userfaultfd for asynchronous write protection");
}

}  // namespace

Status ProbeWriteProtection() {
  const Fd userfaultfd(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)));
  if (!userfaultfd.valid()) return ErrnoError("make a userfaultfd");
  return EnableProtection(userfaultfd.get());
}

WrittenPages::WrittenPages(ProcessMemory memory, Fd userfaultfd)
    : memory_(std::move(memory)), userfaultfd_(std::move(userfaultfd)) {}

StatusOr<WrittenPages> WrittenPages::Track(pid_t pid, Extent mapping, Fd userfaultfd) {
  ASSIGN_OR_RETURN(ProcessMemory memory, ProcessMemory::Open(pid, mapping));
  if (userfaultfd.valid()) {
    RETURN_IF_ERROR(EnableProtection(userfaultfd.get()));
    uffdio_register request{.range = {mapping.offset, mapping.size},
                            .mode = UFFDIO_REGISTER_MODE_WP};
    if (ioctl(userfaultfd.get(), UFFDIO_REGISTER, &request) != 0) {
      return ErrnoError("track writes to a guest's memory");
    }
  }
  return WrittenPages(std::move(memory), std::move(userfaultfd));
}

StatusOr<uint64_t> WrittenPages::Copy(const PageSink& sink, PageRemapper* remapper) {
  std::vector<Extent> private_pages;
  std::future<void> remapping;
  if (tracking() == WriteTracking::kProtect) {
    RETURN_IF_ERROR(FindAndProtect());
  } else {
    ASSIGN_OR_RETURN(private_pages, memory_.FindPrivate({0, memory_.mapping().size}));
    pending_.insert(pending_.end(), private_pages.begin(), private_pages.end());
    // A page reads the same before and after, so the two need not wait for one another.
    if (remapper != nullptr && remapper->IsWorthwhile(private_pages)) {
      remapping = Async([&] { remapper->Remap(private_pages); });
    }
  }
  pending_ = JoinExtents(std::move(pending_), 0);  // With any that are left from a failure.
  const Status passed = memory_.Read(pending_, sink);
  if (remapping.valid()) remapping.get();
  RETURN_IF_ERROR(passed);
  return TotalBytes(std::exchange(pending_, {}));
}

// Only pages that are mapped are ever protected. The first write to any other makes an unprotected
// copy, which counts as written. Protecting the rest too would build page tables for all of the
// guest's memory, and every scan would walk them.
Status WrittenPages::FindAndProtect() {
  // A scan that protects makes KVM drop its own mappings of all that it covers, and the guest then
  // faults each one in again. So look first, and protect only where there is something.
  //
  // To tell a copy from the file's page, the kernel must look beyond the page table, which is five
  // times slower. So the first scan does not ask, and the second protects both kinds.
  std::vector<Extent> unprotected;
  RETURN_IF_ERROR(Scan({0, memory_.mapping().size}, /*flags=*/0, /*left_out=*/0, unprotected));
  for (const Extent& stretch : JoinExtents(std::move(unprotected), kMaxProtectedGapBytes)) {
    RETURN_IF_ERROR(Scan(stretch, kScanProtectMatching, kIsFile | kIsZeroPage, pending_));
  }
  return OkStatus();
}

// Appends the unprotected pages, but for those of the categories `left_out`.
Status WrittenPages::Scan(Extent stretch, uint64_t flags, uint64_t left_out,
                          std::vector<Extent>& found) const {
  std::array<ScanRegion, 512> regions;
  ScanRequest request{.size = sizeof request,
                      .flags = flags | kScanCheckAsync,
                      .start = memory_.mapping().offset + stretch.offset,
                      .end = memory_.mapping().offset + stretch.end(),
                      .regions = reinterpret_cast<uintptr_t>(regions.data()),
                      .region_count = regions.size(),
                      .all_of = kIsWritten,
                      .any_of = kIsPresent | kIsSwapped,
                      .reported = kIsWritten | left_out};
  while (request.start < request.end) {
    const int count = ioctl(memory_.pagemap(), kPagemapScan, &request);
    if (count < 0) return ErrnoError("scan a guest's memory for written pages");
    for (const ScanRegion& region : std::span(regions).first(count)) {
      if ((region.categories & left_out) != 0) continue;
      AppendExtent(found, {region.start - memory_.mapping().offset, region.end - region.start});
    }
    request.start = request.walk_end;
  }
  return OkStatus();
}

}  // namespace snapvm::vmm
