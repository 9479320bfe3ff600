#include "vmm/jail/apply.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/fd.h"
#include "base/text.h"
#include "vmm/jail/install_filter.h"

namespace snapvm::vmm::jail {
namespace {

// A VMM needs a few for each processor and each device.
constexpr rlim_t kMaxDescriptors = 4096;

using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

// `call` is SYS_capget or SYS_capset.
bool Exchange(long call, Capabilities& capabilities) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  return syscall(call, &header, capabilities.data()) == 0;
}

// Does nothing for root, nor for a process that it has already given capabilities.
Status EnterUserNamespaceIfNeeded() {
  Capabilities held{};
  if (!Exchange(SYS_capget, held)) return ErrnoError("read the capabilities");
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (user == 0 || (held[0].permitted & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0) return OkStatus();
  if (unshare(CLONE_NEWUSER) != 0) return ErrnoError("make a user namespace");
  RETURN_IF_ERROR(WriteSetting("/proc/self/setgroups", "deny"));
  RETURN_IF_ERROR(WriteSetting("/proc/self/uid_map", Cat(user, " ", user, " 1")));
  return WriteSetting("/proc/self/gid_map", Cat(group, " ", group, " 1"));
}

}  // namespace

Status WriteSetting(const std::string& path, std::string_view value) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY));
  if (write(file.get(), value.data(), value.size()) >= 0) return OkStatus();
  const int error = errno;
  return ErrnoError(error, Cat("write ", Quoted(value), " to ", Printable(path)));
}

Status JoinCgroup(const Plan& plan, const char* step) {
  const auto file = plan.cgroup_files.find(step);
  if (file == plan.cgroup_files.end()) return absl::InternalError("no cgroup was made");
  return WriteSetting(file->second, "0");
}

Status Unshare(int kind) {
  RETURN_IF_ERROR(EnterUserNamespaceIfNeeded());
  return unshare(kind) == 0 ? OkStatus() : ErrnoError("make the namespace");
}

Status EnterPidNamespace(const Plan& plan) {
  RETURN_IF_ERROR(Unshare(CLONE_NEWPID));
  const auto pid = static_cast<pid_t>(syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0));
  if (pid < 0) return ErrnoError("start a process in the namespace");
  if (pid == 0) return OkStatus();
  _exit(SendReport(plan, {.kind = Report::kForked, .pid = pid}).ok() ? 0 : 1);
}

Status EnterUtsNamespace(const Plan& /*plan*/) {
  RETURN_IF_ERROR(Unshare(CLONE_NEWUTS));
  constexpr std::string_view kName = "jail";
  if (sethostname(kName.data(), kName.size()) != 0 || setdomainname("", 0) != 0) {
    return ErrnoError("set the host name");
  }
  return OkStatus();
}

Status EnterMountNamespace(const Plan& /*plan*/) {
  RETURN_IF_ERROR(Unshare(CLONE_NEWNS));
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0) return OkStatus();
  return ErrnoError("cut the mounts off from the host's");
}

Status BecomeUser(const Plan& plan) {
  const uint32_t id = plan.user;
  // The capabilities are kept for the next step, which needs one to empty the bounding set.
  if (prctl(PR_SET_KEEPCAPS, 1) == 0 && setgroups(0, nullptr) == 0 && setresgid(id, id, id) == 0 &&
      setresuid(id, id, id) == 0) {
    return OkStatus();
  }
  const int error = errno;
  return ErrnoError(error, Cat("become user ", id, ", of the range in --jail-users"));
}

Status DropCapabilities(const Plan& /*plan*/) {
  RETURN_IF_ERROR(EnterUserNamespaceIfNeeded());
  Capabilities held{};
  if (!Exchange(SYS_capget, held)) return ErrnoError("read the capabilities");
  for (auto& word : held) word.effective = word.permitted;
  if (!Exchange(SYS_capset, held)) return ErrnoError("take up the capabilities");
  // The kernel may know of more than our headers do.
  for (int number = 0; prctl(PR_CAPBSET_READ, number) >= 0; ++number) {
    if (prctl(PR_CAPBSET_DROP, number) != 0) return ErrnoError("empty the bounding set");
  }
  // This empties the ambient set too.
  Capabilities none{};
  return Exchange(SYS_capset, none) ? OkStatus() : ErrnoError("drop the capabilities");
}

Status ForbidNewPrivileges(const Plan& /*plan*/) {
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ? OkStatus() : ErrnoError("set no_new_privs");
}

Status LimitDescriptors(const Plan& plan) {
  if (close_range(plan.fd_count, UINT_MAX, CLOSE_RANGE_CLOEXEC) != 0) {
    return ErrnoError("close the other descriptors");
  }
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max = std::min(files.rlim_max, kMaxDescriptors);
  // A core dump would be a file with a guest's data in it.
  const rlimit core{};
  if (setrlimit(RLIMIT_NOFILE, &files) == 0 && setrlimit(RLIMIT_CORE, &core) == 0) {
    return OkStatus();
  }
  return ErrnoError("limit the descriptors");
}

Status InstallStartFilter(const Plan& plan) {
  alignas(sock_filter) char filter[kMaxFilterBytes];
  const ssize_t size = pread(plan.filter_fd(), filter, sizeof filter, 0);
  return size > 0 && InstallFilter(filter, size) ? OkStatus() : ErrnoError("install the filter");
}

}  // namespace snapvm::vmm::jail
