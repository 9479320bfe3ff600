// System calls only, so that code which may not link a library can use it.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>

namespace snapvm::vmm::jail {

inline constexpr size_t kMaxFilterBytes = 8192;

// Adds a seccomp filter to every thread of this process. Sets errno if it fails.
inline bool InstallFilter(const void* filter, size_t size_bytes) {
  const sock_fprog program{static_cast<unsigned short>(size_bytes / sizeof(sock_filter)),
                           static_cast<sock_filter*>(const_cast<void*>(filter))};
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                 SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, &program) == 0;
}

}  // namespace snapvm::vmm::jail
