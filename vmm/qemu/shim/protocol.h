// The one exchange between the daemon and the library that it preloads into QEMU.
#pragma once

#include <cstddef>
#include <cstdint>

namespace snapvm::vmm::shim {

// The shim's end of a SOCK_SEQPACKET pair.
inline constexpr int kSocketFd = 3;

// Each costs the process a mapping, and so does the gap after it.
inline constexpr size_t kMaxExtents = 512;

// Replaces the guest's RAM: the extents with a private mapping of a file, and the rest with fresh
// zeros. Comes with the descriptor of the file's folder.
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
};

// Comes with the userfaultfd, if one was wanted.
struct Reply {
  int error;  // An errno, or 0.
};

}  // namespace snapvm::vmm::shim
