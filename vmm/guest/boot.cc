#include "vmm/guest/boot.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/text.h"
#include "vmm/guest/discards.h"
#include "vmm/guest/etc_files.h"
#include "vmm/guest/modules.h"
#include "vmm/guest/network.h"
#include "vmm/guest/root_disk.h"
#include "vmm/guest/run_directory.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {
namespace {

using namespace std::chrono_literals;

constexpr char kPortName[] = "snapvm.agent";
constexpr auto kDeviceTimeout = 20s;
constexpr unsigned long kNoDevices = MS_NOSUID | MS_NODEV;

constexpr std::pair<const char*, const char*> kDeviceLinks[] = {{"/dev/fd", "/proc/self/fd"},
                                                                {"/dev/stdin", "/proc/self/fd/0"},
                                                                {"/dev/stdout", "/proc/self/fd/1"},
                                                                {"/dev/stderr", "/proc/self/fd/2"},
                                                                {"/dev/core", "/proc/kcore"}};

// The first two are Docker's. The kernel would scale the next three to a small guest's memory,
// where a container has its host's. Debian 13 raises the last, which search engines insist on.
constexpr std::pair<const char*, const char*> kSysctls[] = {
    {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
    {"/proc/sys/net/ipv4/ping_group_range", "0 2147483647"},
    {"/proc/sys/fs/file-max", "9223372036854775807"},
    {"/proc/sys/fs/inotify/max_user_watches", "524288"},
    {"/proc/sys/fs/inotify/max_user_instances", "1024"},
    {"/proc/sys/vm/max_map_count", "1048576"}};

std::vector<std::string> SortedNames(const std::string& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

// An image may lack the mount point, or have something else in its place.
Status Mount(const char* source, const char* target, const char* type, unsigned long flags,
             const char* options) {
  if (struct stat info{}; stat(target, &info) != 0 || !S_ISDIR(info.st_mode)) {
    unlink(target);
    mkdir(target, 0755);
  }
  if (mount(source, target, type, flags, options) == 0) return OkStatus();
  const int error = errno;
  return ErrnoError(error, Cat("mount ", source, " as ", type, " on ", target));
}

Status LoadBootModules() {
  for (const std::string& name : SortedNames("/modules")) {
    const std::string path = "/modules/" + name;
    ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
    if (syscall(SYS_finit_module, file.get(), "", 0) != 0 && errno != EEXIST) {
      const int error = errno;
      return ErrnoError(error, Cat("load the kernel module ", Quoted(name)));
    }
    // The initramfs is never unmounted, so this is what frees its memory.
    unlink(path.c_str());
  }
  return OkStatus();
}

// Drivers find their devices in the background.
template <typename Find>
StatusOr<std::string> AwaitDevice(std::string_view what, std::string_view driver, Find find) {
  for (const Deadline deadline = After(kDeviceTimeout); Clock::now() < deadline;) {
    const std::string path = find();
    if (access(path.c_str(), F_OK) == 0) return path;
    std::this_thread::sleep_for(2ms);
  }
  return absl::NotFoundError(Cat(what, " did not appear; the kernel needs virtio_mmio and ", driver,
                                 ", built in or as modules"));
}

std::string FindPort() {
  const std::string ports = "/sys/class/virtio-ports/";
  for (const std::string& port : SortedNames(ports)) {
    if (ReadSetting(AT_FDCWD, Cat(ports, port, "/name").c_str()) == Cat(kPortName, "\n")) {
      return "/dev/" + port;
    }
  }
  return {};
}

Status SwitchRoot() {
  RETURN_IF_ERROR(Mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, nullptr));
  RETURN_IF_ERROR(AwaitDevice("the disk", "virtio_blk", [] { return kRootDevice; }).status());
  // Access times and zeroed inode tables would be pages in every snapshot that nobody asked for.
  RETURN_IF_ERROR(Mount(kRootDevice, "/disk", "ext4", MS_NOATIME, "noinit_itable,discard"));
  umount2("/dev", MNT_DETACH);
  if (chdir("/disk") != 0 || mount(".", "/", nullptr, MS_MOVE, nullptr) != 0 || chroot(".") != 0) {
    return ErrnoError("make the disk the root");
  }
  return OkStatus();
}

Status MountFileSystems() {
  RETURN_IF_ERROR(Mount("proc", "/proc", "proc", kNoDevices | MS_NOEXEC, nullptr));
  RETURN_IF_ERROR(Mount("sysfs", "/sys", "sysfs", kNoDevices | MS_NOEXEC, nullptr));
  // All the file systems in memory, full, must leave room for a command that empties them.
  RETURN_IF_ERROR(Mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "size=1m"));
  RETURN_IF_ERROR(Mount("tmpfs", "/dev/shm", "tmpfs", kNoDevices, "mode=1777,size=30%"));
  const Fd hidden_run(open("/run", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  RETURN_IF_ERROR(Mount("tmpfs", "/run", "tmpfs", kNoDevices, "mode=755,size=10%"));
  RETURN_IF_ERROR(Mount("tmpfs", kRunDirectory, "tmpfs", kNoDevices, "mode=755,size=10%"));
  RETURN_IF_ERROR(
      Mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"));
  // From Linux 6.0, this option spares each move of a shell between cgroups a wait for RCU.
  if (!Mount("cgroup2", "/sys/fs/cgroup", "cgroup2", kNoDevices, "favordynmods").ok()) {
    RETURN_IF_ERROR(Mount("cgroup2", "/sys/fs/cgroup", "cgroup2", kNoDevices, nullptr));
  }
  for (const auto& [link, target] : kDeviceLinks) {
    if (symlink(target, link) != 0) return ErrnoError("make the links in /dev");
  }
  if (mkdir("/tmp", 0755) == 0) chmod("/tmp", 01777);
  for (const Status& optional :
       {Mount("mqueue", "/dev/mqueue", "mqueue", kNoDevices | MS_NOEXEC, nullptr),
        FillRunDirectory(hidden_run)}) {
    if (!optional.ok()) Warn(optional);
  }
  // As under systemd. Container engines need it to share a mount with a container.
  if (mount(nullptr, "/", nullptr, MS_REC | MS_SHARED, nullptr) != 0) {
    return ErrnoError("share the mounts");
  }
  return OkStatus();
}

}  // namespace

StatusOr<Fd> Boot() {
  umask(022);
  RETURN_IF_ERROR(LoadBootModules());
  RETURN_IF_ERROR(SwitchRoot());
  RETURN_IF_ERROR(MountFileSystems());
  TuneRootDevice();
  if (const Status trimmed = TrimRootDisk(); !trimmed.ok()) Warn(trimmed);
  RETURN_IF_ERROR(GrowRootDisk());
  RETURN_IF_ERROR(BringUpLoopback());
  // Not every kernel has each.
  for (const auto& [path, value] : kSysctls) WriteSetting(AT_FDCWD, path, value).IgnoreError();
  // A disk that is full or has no use for /etc must still boot, and so must a kernel with no
  // driver for the link.
  for (const Status& optional : {WriteEtcFiles(), EnableModuleLoading(), BringUpEthernet()}) {
    if (!optional.ok()) Warn(optional);
  }
  ASSIGN_OR_RETURN(const std::string port,
                   AwaitDevice("the port to the daemon", "virtio_console", FindPort));
  return OpenFile(port, O_RDWR | O_NONBLOCK);
}

}  // namespace snapvm::guest
