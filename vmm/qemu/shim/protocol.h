// The messages between the daemon and the library that it preloads into QEMU.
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
  kRemapFd,      // Of a SOCK_SEQPACKET pair under WriteTracking::kCompare, and otherwise no socket.
  kFirstStubFd,  // Of the libraries in ../stubs.
  kQemuFdCount = kFirstStubFd + 3,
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

inline constexpr size_t kMaxRemapExtents = 512;

// On kRemapFd. Each time that QEMU has saved its devices, the shim sends a Reply, and then answers
// these until it gets one with no extents. The others come with the descriptor of a file.
struct RemapRequest {
  uint64_t address;      // Of the guest's RAM.
  uint64_t file_offset;  // The same place in the file.
  uint32_t map;          // Maps the file privately. If 0, drops the private copies of its pages.
  uint32_t extent_count;
  struct {
    uint64_t offset;
    uint64_t size;
  } extents[kMaxRemapExtents];
};

}  // namespace snapvm::vmm::shim
