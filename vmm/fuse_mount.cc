#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "base/fd_passing.h"
#include "base/text.h"
#include "vmm/memory_files.h"

namespace snapvm::vmm {
namespace {

// Each message from the child: the step that failed and why, or else a descriptor.
struct Report {
  const char* step = nullptr;  // A literal, so it has the same address in the parent.
  int error = 0;
};

[[noreturn]] void Fail(int socket, const char* step) {
  const Report report{step, errno};
  SendMessage(socket, &report, sizeof report, -1);
  _exit(1);
}

bool WriteSetting(const char* path, const char* value) {
  const Fd file(open(path, O_WRONLY | O_CLOEXEC));
  return file.valid() && write(file.get(), value, std::strlen(value)) > 0;
}

// In a child process, since only one with a single thread can enter a user namespace. It was forked
// from one with many, so it may not allocate. `uid_map` is null for root, who needs no namespace.
[[noreturn]] void MountInChild(int socket, const char* uid_map, const char* gid_map) {
  if (uid_map != nullptr &&
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || !WriteSetting("/proc/self/setgroups", "deny") ||
       !WriteSetting("/proc/self/uid_map", uid_map) ||
       !WriteSetting("/proc/self/gid_map", gid_map))) {
    Fail(socket, "make a user namespace to mount FUSE in");
  }
  const int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
  if (device < 0) Fail(socket, "open /dev/fuse");
  char number[16] = {};
  std::to_chars(number, number + sizeof number - 1, device);

  const int context = fsopen("fuse", FSOPEN_CLOEXEC);
  const auto set = [context](const char* key, const char* value) {
    return fsconfig(context, value != nullptr ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value,
                    0) == 0;
  };
  const bool made = context >= 0 && set("fd", number) && set("rootmode", "40000") &&
                    set("user_id", "0") && set("group_id", "0") && set("ro", nullptr) &&
                    (uid_map != nullptr || set("allow_other", nullptr)) &&
                    fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
  constexpr unsigned kAttributes = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                   MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOATIME;
  const int root = made ? fsmount(context, FSMOUNT_CLOEXEC, kAttributes) : -1;
  if (root < 0) Fail(socket, "mount FUSE");

  const Report report;
  SendMessage(socket, &report, sizeof report, device);
  SendMessage(socket, &report, sizeof report, root);
  _exit(0);
}

StatusOr<Fd> ReceiveDescriptor(int socket) {
  Report report;
  Fd passed;
  const std::span<char> buffer(reinterpret_cast<char*>(&report), sizeof report);
  RETURN_IF_ERROR(ReceiveWithFd(socket, buffer, passed, After(std::chrono::seconds(30))).status());
  if (report.step != nullptr) return ErrnoError(report.error, report.step);
  if (!passed.valid()) return absl::InternalError("the process that mounts FUSE died");
  return passed;
}

}  // namespace

StatusOr<DetachedMount> MountFuseDetached() {
  ASSIGN_OR_RETURN(SocketPair sockets, MakeSocketPair(SOCK_SEQPACKET));
  const std::string uid_map = Cat("0 ", geteuid(), " 1");
  const std::string gid_map = Cat("0 ", getegid(), " 1");
  const pid_t child = fork();
  if (child < 0) return ErrnoError("start a process to mount FUSE");
  if (child == 0) {
    MountInChild(sockets.theirs.get(), geteuid() == 0 ? nullptr : uid_map.c_str(), gid_map.c_str());
  }
  const absl::Cleanup reap = [child] {
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  };
  sockets.theirs.Reset();
  DetachedMount mount;
  ASSIGN_OR_RETURN(mount.device, ReceiveDescriptor(sockets.ours.get()));
  ASSIGN_OR_RETURN(mount.root, ReceiveDescriptor(sockets.ours.get()));
  return mount;
}

}  // namespace snapvm::vmm
