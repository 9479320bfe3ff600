// Guest: leaving out of a snapshot the pages that its kernel has free.
//
// The VM goes on with such a page's old bytes, while its volume has zeros. That is sound because
// the kernel does not read a page that it has allocated before it writes to it, and any write
// brings the whole page into the next snapshot, where it is compared with the volume.

#include <mutex>

#include "base/log.h"
#include "server/machine/guest.h"
#include "storage/upkeep.h"
#include "vmm/free_pages/tracker.h"

namespace snapvm::server {

std::vector<Extent> Guest::FindFreeMemory() {
  // A snapshot must not wait for a bucket. Once nothing is left to fetch, all that this guest
  // stands on is here for good, whatever is pulled later.
  memory_is_local_ = memory_is_local_ || !volumes_.store().upkeep().MayFetch();
  if (!memory_is_local_) return {};
  StatusOr<std::vector<Extent>> found = free_pages_->Find(
      [this](uint64_t offset, std::span<char> page) { return memory_.ReadSealed(offset, page); });
  if (found.ok()) return *std::move(found);
  static std::once_flag logged;
  std::call_once(logged, [&] {
    Log(LogLevel::kInfo, "a guest's snapshots keep its free memory: ", found.status().message());
  });
  return {};
}

}  // namespace snapvm::server
