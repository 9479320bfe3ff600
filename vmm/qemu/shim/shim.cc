// Preloaded into QEMU, to do three things that only the process itself can and QEMU does not:
//
//  * map a snapshot's memory from a read-only descriptor (QEMU would open it for writing);
//  * do so after it has started, so that a spare QEMU can wait for any snapshot;
//  * make a userfaultfd for its address space, with which the daemon tracks writes.
//
// Its thread ends, with every descriptor closed, before the guest runs its first instruction.

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/fd_passing.h"
#include "vmm/qemu/shim/protocol.h"

namespace snapvm::vmm::shim {
namespace {

bool Map(char* address, uint64_t size, int file, uint64_t offset) {
  const int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0);
  return mmap(address, size, PROT_READ | PROT_WRITE, flags, file, static_cast<off_t>(offset)) !=
         MAP_FAILED;
}

bool ReplaceMemory(const Request& request, int directory) {
  char* const memory = reinterpret_cast<char*>(request.address);
  if (!Map(memory, request.size_bytes, -1, 0)) return false;
  if (request.extent_count > 0) {
    const int file = openat(directory, request.file_name, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    for (uint32_t i = 0; i < request.extent_count; ++i) {
      const auto& extent = request.extents[i];
      if (!Map(memory + extent.offset, extent.size, file, extent.offset)) return false;
    }
    close(file);
  }
  // A huge page would count as 512 written pages. A kernel without them refuses the advice.
  madvise(memory, request.size_bytes, MADV_NOHUGEPAGE);
  return madvise(memory, request.size_bytes, MADV_DONTDUMP) == 0;
}

void* Serve(void* /*unused*/) {
  static Request request;
  int directory = -1;
  if (ReceiveMessage(kSocketFd, &request, sizeof request, directory) != sizeof request) _exit(1);

  int userfaultfd = -1;
  bool ok = ReplaceMemory(request, directory);
  if (ok && request.want_userfaultfd != 0) {
    userfaultfd = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
    ok = userfaultfd >= 0;
  }
  const Reply reply{ok ? 0 : errno};
  SendMessage(kSocketFd, &reply, sizeof reply, userfaultfd);
  close(userfaultfd);
  close(directory);
  close(kSocketFd);  // The daemon waits for this.
  return nullptr;
}

__attribute__((constructor)) void Start() {
  // QEMU expects its signals on threads of its own.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, Serve, nullptr) != 0) _exit(1);
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace
}  // namespace snapvm::vmm::shim
