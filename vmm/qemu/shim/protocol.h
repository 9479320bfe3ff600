// The one exchange between the daemon and the library that it preloads into QEMU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "vmm/jail/install_filter.h"

namespace snapvm::vmm {

// The descriptors that QEMU inherits, after the standard three. It is given no paths.
enum QemuFd : int {
  kShimSocketFd = 3,  // Of a SOCK_SEQPACKET pair.
  kShimLibraryFd,
  kMonitorFd,
  kConsoleFd,
  kAgentFd,
  kDiskFd,
  kSaveDevicesFd,
  kLoadDevicesFd,
  kKernelFd,
  kInitramfsFd,
  kKvmFd,
  kNetworkFd,
  kQemuFdCount,
};

}  // namespace snapvm::vmm

namespace snapvm::vmm::shim {

// When QEMU opens one of these, it gets a copy of kSaveDevicesFd or kKvmFd.
inline constexpr char kSaveDevicesPath[] = "/snapvm-devices";
inline constexpr char kKvmPath[] = "/dev/kvm";

// Each costs the process a mapping, and so does the gap after it.
inline constexpr size_t kMaxExtents = 512;

// Replaces the guest's RAM: the extents with a private mapping of a file, and the rest with fresh
// zeros. Then installs the seccomp filter, unless it is empty. Comes with the descriptor of the
// file's directory.
struct Request {
  uint64_t address;
  uint64_t size_bytes;
  char file_name[64];
  uint32_t want_userfaultfd;
  uint32_t extent_count;
  struct {
    uint64_t offset;
    uint64_t size;
  } extents[kMaxExtents];
  uint64_t filter_bytes;
  char filter[jail::kMaxFilterBytes];
};

// Comes with the userfaultfd, if one was wanted.
struct Reply {
  int error;  // An errno, or 0.
};

}  // namespace snapvm::vmm::shim
