// The shim's part in a stop under WriteTracking::kCompare. System calls only.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "base/fd_passing.h"
#include "vmm/qemu/shim/protocol.h"

namespace snapvm::vmm::shim {

// Of zeros if `file` is negative.
inline bool Map(char* address, uint64_t size, int file, uint64_t offset) {
  const int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0);
  return mmap(address, size, PROT_READ | PROT_WRITE, flags, file, static_cast<off_t>(offset)) !=
         MAP_FAILED;
}

// Fails if a part of the range is not mapped.
inline bool AdviseRam(char* address, uint64_t size) {
  // A huge page would count as 512 written pages. A kernel without them refuses the advice.
  madvise(address, size, MADV_NOHUGEPAGE);
  return madvise(address, size, MADV_DONTDUMP) == 0;
}

// Returns an errno, or 0.
inline int Remap(const RemapRequest& request, int file) {
  if (file < 0) return EMFILE;
  for (uint32_t i = 0; i < request.extent_count; ++i) {
    const auto [offset, size] = request.extents[i];
    char* const address = reinterpret_cast<char*>(request.address + offset);
    if (request.map == 0) {
      if (madvise(address, size, MADV_DONTNEED) != 0) return errno;
    } else if (Map(address, size, file, request.file_offset + offset)) {
      if (!AdviseRam(address, size)) return errno;
    } else {
      // Over a limit, the kernel leaves the old mapping. Out of memory, it may have removed it.
      const int error = errno;
      if (AdviseRam(address, size)) return error;
      constexpr std::string_view kLost = "the host's kernel unmapped a part of the guest's memory";
      [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, kLost.data(), kLost.size());
      _exit(1);
    }
  }
  return 0;
}

// Says that the thread is blocked, and serves requests until one without extents releases it.
// Returns at once if nobody is listening.
inline void ServeRemaps(int socket) {
  RemapRequest request;
  Reply reply{0};
  while (SendMessage(socket, &reply, sizeof reply, -1) == sizeof reply) {
    int file = -1;
    const ssize_t got = ReceiveMessage(socket, &request, sizeof request, file);
    if (got != sizeof request || request.extent_count == 0) return;
    reply.error = Remap(request, file);
    if (file >= 0) close(file);
  }
}

}  // namespace snapvm::vmm::shim
