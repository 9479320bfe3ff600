// Preloaded into QEMU, to do what only the process itself can and QEMU does not:
//
//  * map a snapshot's memory from a read-only descriptor (QEMU would open it for writing);
//  * do so after it has started, so that a spare QEMU can wait for any snapshot;
//  * make a userfaultfd for its address space, with which the daemon tracks writes;
//  * or else, while the guest is stopped, map a file over the pages that it has written;
//  * install the jail's final filter, and stand in for the files and signals that the jail takes.
//
// Its thread ends, with every descriptor closed, before the guest runs its first instruction.

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <initializer_list>

#include "base/fd_passing.h"
#include "vmm/qemu/shim/protocol.h"
#include "vmm/qemu/shim/remap.h"

namespace snapvm::vmm::shim {
namespace {

// The descriptor to which QEMU is saving its devices.
std::atomic<int> saving_fd = -1;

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
  return AdviseRam(memory, request.size_bytes);
}

void* Serve(void* /*unused*/) {
  static Request request;
  int directory = -1;
  if (ReceiveMessage(kShimSocketFd, &request, sizeof request, directory) != sizeof request)
    _exit(1);

  int userfaultfd = -1;
  bool ok = ReplaceMemory(request, directory);
  if (ok && request.want_userfaultfd != 0) {
    userfaultfd = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
    ok = userfaultfd >= 0;
  }
  if (ok && request.filter_bytes > 0)
    ok = jail::InstallFilter(request.filter, request.filter_bytes);
  const Reply reply{ok ? 0 : errno};
  SendMessage(kShimSocketFd, &reply, sizeof reply, userfaultfd);
  close(userfaultfd);
  close(directory);
  for (const int fd : {kShimLibraryFd, kKernelFd, kInitramfsFd, kKvmFd}) close(fd);
  for (int fd = kFirstStubFd; fd < kQemuFdCount; ++fd) close(fd);
  close(kShimSocketFd);  // The daemon waits for this.
  return nullptr;
}

// The first process of a pid namespace cannot be ended by a signal that it sends itself. This is
// the status that the daemon would have seen.
void ExitAsIfKilled(int signal) { _exit(128 + signal); }

__attribute__((constructor)) void Start() {
  (void)std::signal(SIGABRT, ExitAsIfKilled);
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

// These take the place of the C library's functions.
#pragma GCC visibility push(default)
int Open(const char* path, int flags, mode_t mode) __asm__("open64");
int Close(int fd) __asm__("close");
int Raise(int signal) __asm__("raise");
#pragma GCC visibility pop

int Open(const char* path, int flags, mode_t mode) {
  if (std::strcmp(path, kSaveDevicesPath) == 0) {
    return saving_fd = fcntl(kSaveDevicesFd, F_DUPFD_CLOEXEC, 0);
  }
  if (std::strcmp(path, kKvmPath) == 0) return fcntl(kKvmFd, F_DUPFD_CLOEXEC, 0);
  return openat(AT_FDCWD, path, flags, mode);
}

// QEMU closes that file on its main thread, as the last thing before it lets the guest run on. The
// vCPUs are out of the guest, the disk is drained, and no device has a thread of its own.
int Close(int fd) {
  if (fd >= 0 && fd == saving_fd) {
    saving_fd = -1;
    ServeRemaps(kRemapFd);
  }
  return static_cast<int>(syscall(SYS_close, fd));
}

// QEMU passes on a SIGBUS in this way.
int Raise(int signal) {
  struct sigaction action {};
  if (signal == SIGBUS && sigaction(signal, nullptr, &action) == 0 &&
      action.sa_handler == SIG_DFL) {
    ExitAsIfKilled(signal);
  }
  return tgkill(getpid(), gettid(), signal);
}

}  // namespace snapvm::vmm::shim
