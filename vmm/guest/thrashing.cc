#include "vmm/guest/thrashing.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

// Some process has waited for memory during one second out of two. The kernel wants the NUL too.
constexpr char kStall[] = "some 1000000 2000000";

// A workload with room to cache its programs, or with swap of its own, is only busy with its disk.
bool IsOutOfMemory(const Workload& workload) {
  const std::string counts = ReadSetting(workload.fd(), "memory.stat");
  const uint64_t cache = NumberAfter(counts, "active_file") + NumberAfter(counts, "inactive_file");
  const uint64_t used = NumberAfter(ReadSetting(workload.fd(), "memory.current"), "");
  const uint64_t limit = workload.command_limits().memory_bytes;
  return used + std::clamp(limit / 32, 4 * kMiB, 64 * kMiB) >= limit + cache &&
         NumberAfter(ReadSetting(workload.fd(), "memory.swap.current"), "") == 0;
}

// Kills the largest processes, until they held a quarter of what all do.
void KillLargest(Workload& workload) {
  std::multimap<uint64_t, Workload::Member, std::greater<>> by_size;
  uint64_t total_kib = 0;
  for (Workload::Member& member : workload.Members()) {
    const std::string status = ReadSetting(AT_FDCWD, Cat("/proc/", member.pid, "/status").c_str());
    total_kib += by_size.emplace(NumberAfter(status, "RssAnon"), std::move(member))->first;
  }
  uint64_t freed_kib = 0;
  for (const auto& [kib, member] : by_size) {
    if (4 * freed_kib >= total_kib) break;
    workload.KillForMemory(member);
    freed_kib += kib;
  }
}

}  // namespace

Status WatchForThrashing(Workload& workload) {
  const auto stalls =
      std::make_shared<Fd>(openat(workload.fd(), "memory.pressure", O_RDWR | O_CLOEXEC));
  if (!stalls->valid() || write(stalls->get(), kStall, sizeof kStall) < 0) {
    return ErrnoError("watch the workload's memory.pressure");
  }
  return StartThread([&workload, stalls] {
    pollfd entry{stalls->get(), POLLPRI};
    while (poll(&entry, 1, -1) < 0 || (entry.revents & POLLERR) == 0) {
      if (IsOutOfMemory(workload)) KillLargest(workload);
    }
  });
}

}  // namespace snapvm::guest
