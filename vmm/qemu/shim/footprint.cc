// Keeps QEMU from filling memory that it will not use, which would be a fifth of an idle VM's.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace snapvm::vmm::shim {
namespace {

constexpr size_t kSmallPageBytes = 4096;

// An idle guest's translated code fits into this, and so does each of QEMU's ROMs.
constexpr size_t kBytesBeforeHugePages = size_t{8} << 20;

// Below this, few whole pages are at stake, and the calls are many.
constexpr size_t kMinSparseBytes = 4 * kSmallPageBytes;

int Advise(char* address, size_t size, int advice) {
  return static_cast<int>(syscall(SYS_madvise, address, size, advice));
}

}  // namespace

// These take the place of the C library's functions.
#pragma GCC visibility push(default)
int Madvise(char* address, size_t size, int advice) __asm__("madvise");
void* Memset(char* address, int value, size_t size) __asm__("memset");
#pragma GCC visibility pop

// The C library's memset, by its other name.
void* CheckedMemset(void* address, int value, size_t size, size_t room) __asm__("__memset_chk");

// QEMU asks for huge pages for its translated code, and for every block of RAM or ROM. One of
// these has 4 KiB of ACPI tables in 2 MiB.
int Madvise(char* address, size_t size, int advice) {
  if (advice != MADV_HUGEPAGE) return Advise(address, size, advice);
  const size_t head = std::min(size, kBytesBeforeHugePages);
  if (Advise(address, head, MADV_NOHUGEPAGE) != 0) return -1;
  return Advise(address + head, size - head, MADV_HUGEPAGE);
}

// QEMU clears large, fresh buffers of which it then uses a few bytes: 1 MiB for a device tree, and
// room for 1,024 queues in each virtio slot. A page that is only read takes no memory.
void* Memset(char* address, int value, size_t size) {
  if (size < kMinSparseBytes || value != 0) return CheckedMemset(address, value, size, size);
  for (size_t done = 0, part = 0; done < size; done += part) {
    char* const start = address + done;
    part = std::min(size - done,
                    kSmallPageBytes - reinterpret_cast<uintptr_t>(start) % kSmallPageBytes);
    const bool clear = start[0] == 0 && std::memcmp(start, start + 1, part - 1) == 0;
    if (!clear) CheckedMemset(start, 0, part, part);
  }
  return address;
}

}  // namespace snapvm::vmm::shim
