#include "vmm/jail/root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/fd.h"
#include "base/text.h"
#include "vmm/jail/check.h"
#include "vmm/jail/steps.h"

namespace snapvm::vmm::jail {
namespace {

namespace fs = std::filesystem;

constexpr char kDirectory[] = ".start";

// Mounts a new tmpfs on top of "/" and makes it the working directory. Absolute paths still lead to
// the host's files.
StatusOr<Fd> MountNewRoot() {
  const Fd context(fsopen("tmpfs", FSOPEN_CLOEXEC));
  if (!context.valid() || fsconfig(context.get(), FSCONFIG_SET_STRING, "mode", "755", 0) != 0 ||
      fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    return ErrnoError("make a tmpfs");
  }
  Fd root(fsmount(context.get(), FSMOUNT_CLOEXEC, 0));
  if (!root.valid() || move_mount(root.get(), "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) != 0 ||
      fchdir(root.get()) != 0) {
    return ErrnoError("mount a tmpfs");
  }
  return root;
}

// Makes the place in kDirectory for an absolute path, and the link that leads there.
StatusOr<std::string> MakeMountPoint(const fs::path& path, bool is_directory) {
  const fs::path top = *path.relative_path().begin();
  const fs::path point = kDirectory / path.relative_path();
  std::error_code error;
  fs::create_directories(is_directory ? point : point.parent_path(), error);
  if (error) return ErrnoError(error.value(), Cat("make a place for ", Quoted(path.native())));
  if (!is_directory) RETURN_IF_ERROR(OpenFile(point, O_WRONLY | O_CREAT).status());
  if (symlink((kDirectory / top).c_str(), top.c_str()) != 0 && errno != EEXIST) {
    return ErrnoError("make a link in the root");
  }
  return point.native();
}

Status BindIntoRoot(const std::string& path) {
  struct stat info {};
  const bool shown_already = access(Cat(kDirectory, path).c_str(), F_OK) == 0;
  if (shown_already || stat(path.c_str(), &info) != 0) return OkStatus();
  ASSIGN_OR_RETURN(const std::string point, MakeMountPoint(path, S_ISDIR(info.st_mode)));
  if (mount(path.c_str(), point.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0) {
    return OkStatus();
  }
  const int error = errno;
  return ErrnoError(error, Cat("mount ", Quoted(path)));
}

}  // namespace

Status EnterRoot(const Plan& plan) {
  if (!plan.InForce(kMountNamespace)) {
    return absl::FailedPreconditionError(Cat("it needs the step '", kMountNamespace, "'"));
  }
  umask(0022);
  ASSIGN_OR_RETURN(const Fd root, MountNewRoot());
  const Fd writable(open_tree(root.get(), "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  if (!writable.valid()) return ErrnoError("copy the root's mount");
  RETURN_IF_ERROR(SendReport(plan, {.kind = Report::kRoot}, writable.get()));

  if (mkdir(kDirectory, 0755) != 0 || mount("tmpfs", kDirectory, "tmpfs", 0, "mode=755") != 0) {
    return ErrnoError("mount a tmpfs");
  }
  for (const std::string& path : plan.visible_paths) RETURN_IF_ERROR(BindIntoRoot(path));
  // For /proc/self/fd, and the kernel settings that a VMM reads.
  ASSIGN_OR_RETURN(const std::string proc, MakeMountPoint("/proc", true));
  if (mount("proc", proc.c_str(), "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    return ErrnoError("mount /proc");
  }

  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
  if (mount_setattr(root.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) !=
      0) {
    return ErrnoError("make the root read-only");
  }
  // This leaves the old root on top of the new one, from where it is unmounted.
  if (syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0 || chdir("/") != 0) {
    return ErrnoError("change the root");
  }
  return OkStatus();
}

Status RemoveAllFromRoot(int root) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListNames(Cat("/proc/self/fd/", root)));
  for (const std::string& name : names) {
    if (unlinkat(root, name.c_str(), name == kDirectory ? AT_REMOVEDIR : 0) != 0) {
      return ErrnoError("empty the root");
    }
  }
  return OkStatus();
}

std::vector<std::string> PathsToStart(const std::string& program) {
  std::vector<std::string> paths = {"/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", program};
  const fs::path directory = fs::path(program).parent_path();
  if (directory.filename() == "bin") {
    for (const char* name : {"lib", "lib64", "share"})
      paths.push_back(directory.parent_path() / name);
  }
  return paths;
}

}  // namespace snapvm::vmm::jail
