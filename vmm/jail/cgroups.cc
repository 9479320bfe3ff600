#include "vmm/jail/cgroups.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/jail/apply.h"
#include "vmm/jail/check.h"

namespace snapvm::vmm::jail {
namespace {

constexpr char kPrefix[] = "snapvm-vm-";
constexpr std::string_view kDaemonLeaf = "/snapvm-daemon";
constexpr int64_t kCpuPeriodMicroseconds = 100'000;

bool HasWord(const std::string& list, const std::string& word) {
  const std::vector<std::string> words = absl::StrSplit(list, absl::ByAnyChar(", \n"));
  return std::find(words.begin(), words.end(), word) != words.end();
}

Status MakeDirectory(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0) return OkStatus();
  const int error = errno;
  return ErrnoError(error, Cat("make a cgroup in ", Printable(path.substr(0, path.rfind('/')))));
}

Status EnableForChildren(const CgroupParent& parent) {
  const std::string control = parent.directory + "/cgroup.subtree_control";
  if (HasWord(ReadFile(control, kMiB).value_or(""), parent.controller)) return OkStatus();
  ASSIGN_OR_RETURN(const std::string processes,
                   ReadFile(parent.directory + "/cgroup.procs", 16 * kMiB));
  const std::string offered = ReadFile(parent.directory + "/cgroup.controllers", kMiB).value_or("");
  const bool alone = processes.empty() || processes == Cat(getpid(), "\n");
  if (!alone || !HasWord(offered, parent.controller)) {
    return absl::FailedPreconditionError(
        Cat("the daemon needs a cgroup to itself, with the ", parent.controller,
            " controller, as from 'systemd-run --scope -p Delegate=yes'"));
  }
  if (!processes.empty()) {
    const std::string leaf = Cat(parent.directory, kDaemonLeaf);
    if (const Status made = MakeDirectory(leaf); !absl::IsAlreadyExists(made))
      RETURN_IF_ERROR(made);
    RETURN_IF_ERROR(WriteSetting(leaf + "/cgroup.procs", "0"));
  }
  return WriteSetting(control, "+" + parent.controller);
}

void Sweep(const std::string& directory) {
  for (const std::string& name : ListNames(directory).value_or(std::vector<std::string>())) {
    if (!name.starts_with(kPrefix)) continue;
    const std::string path = Cat(directory, "/", name);
    const StatusOr<Fd> lock = OpenFile(path, O_RDONLY | O_DIRECTORY);
    // One whose process is still dying stays for the next sweep.
    if (lock.ok() && flock(lock->get(), LOCK_EX | LOCK_NB) == 0) rmdir(path.c_str());
  }
}

StatusOr<Fd> MakeLocked(const std::string& path) {
  // Another daemon's sweep may come between the making and the locking.
  for (int attempt = 0; attempt < 8; ++attempt) {
    RETURN_IF_ERROR(MakeDirectory(path));
    StatusOr<Fd> lock = OpenFile(path, O_RDONLY | O_DIRECTORY);
    if (lock.ok() && flock(lock->get(), LOCK_EX) == 0 && access(path.c_str(), F_OK) == 0) {
      return lock;
    }
    rmdir(path.c_str());
    if (!absl::IsNotFound(lock.status())) RETURN_IF_ERROR(lock.status());
  }
  return absl::UnavailableError(Cat("cannot lock the cgroup ", Printable(path)));
}

int64_t ReadNumber(const std::string& path) {
  int64_t number = 0;
  return absl::SimpleAtoi(ReadFile(path, kKiB).value_or(""), &number) ? number : 0;
}

// Version 1 refuses a quota that is above an ancestor's.
int64_t WithinAncestors(int64_t quota, std::filesystem::path directory) {
  while (const int64_t period = ReadNumber(directory / "cpu.cfs_period_us")) {
    const int64_t theirs = ReadNumber(directory / "cpu.cfs_quota_us");
    if (theirs > 0) quota = std::min(quota, theirs * kCpuPeriodMicroseconds / period);
    directory = directory.parent_path();
  }
  return quota;
}

Status SetLimit(const CgroupParent& parent, const std::string& path, const Limits& limits) {
  if (parent.controller == "pids") return WriteSetting(path + "/pids.max", Cat(limits.threads));
  if (parent.controller == "cpu") {
    const int64_t quota = limits.cpus * kCpuPeriodMicroseconds;
    if (parent.version_2) {
      return WriteSetting(path + "/cpu.max", Cat(quota, " ", kCpuPeriodMicroseconds));
    }
    return WriteSetting(path + "/cpu.cfs_quota_us", Cat(WithinAncestors(quota, parent.directory)));
  }
  const std::string bytes = Cat(limits.memory_bytes);
  RETURN_IF_ERROR(
      WriteSetting(path + (parent.version_2 ? "/memory.max" : "/memory.limit_in_bytes"), bytes));
  const Status swap = WriteSetting(
      path + (parent.version_2 ? "/memory.swap.max" : "/memory.memsw.limit_in_bytes"), bytes);
  // Not every kernel accounts for swap.
  return absl::IsNotFound(swap) ? OkStatus() : swap;
}

}  // namespace

StatusOr<CgroupParent> FindCgroupParent(const std::string& controller, std::string_view cgroups,
                                        std::string_view mounts) {
  std::string path = CgroupPath(cgroups, controller);
  const bool version_2 = path.empty();
  if (version_2) path = CgroupPath(cgroups, "");
  if (version_2 && path.ends_with(kDaemonLeaf)) path.resize(path.size() - kDaemonLeaf.size());

  for (const absl::string_view line : absl::StrSplit(ToAbsl(mounts), '\n')) {
    // ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS... - TYPE SOURCE OPTIONS
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool fits =
        version_2 ? type == "cgroup2" : type == "cgroup" && HasWord(fields.back(), controller);
    // A container may have only its own part of the hierarchy mounted.
    const std::string root = fields[3] == "/" ? "" : fields[3];
    if (!fits || !(path + "/").starts_with(root + "/")) continue;
    const std::string below = path == "/" ? "" : path.substr(root.size());
    return CgroupParent{controller, fields[4] + below, version_2};
  }
  return absl::NotFoundError(Cat("no cgroups with the ", controller, " controller are mounted"));
}

StatusOr<CgroupParent> OpenCgroupParent(const std::string& controller) {
  ASSIGN_OR_RETURN(const std::string cgroups, ReadFile("/proc/self/cgroup", kMiB));
  ASSIGN_OR_RETURN(const std::string mounts, ReadFile("/proc/self/mountinfo", 64 * kMiB));
  ASSIGN_OR_RETURN(CgroupParent parent, FindCgroupParent(controller, cgroups, mounts));
  if (parent.version_2) RETURN_IF_ERROR(EnableForChildren(parent));
  Sweep(parent.directory);
  return parent;
}

Cgroups::Cgroups() : name_(kPrefix + Hex(RandomBytes(8))) {}

Cgroups::~Cgroups() {
  const Deadline deadline = After(std::chrono::seconds(2));
  for (const auto& [path, lock] : locks_) {
    // The kernel may count a process for a moment after it has been reaped.
    while (rmdir(path.c_str()) != 0) {
      if (errno != EBUSY || Clock::now() > deadline) {
        const Status status = ErrnoError("remove a cgroup");
        Log(LogLevel::kWarning, path, ": ", status.message());
        break;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

StatusOr<std::string> Cgroups::Limit(const CgroupParent& parent, const Limits& limits) {
  const std::string path = Cat(parent.directory, "/", name_);
  if (!locks_.contains(path)) {
    ASSIGN_OR_RETURN(Fd lock, MakeLocked(path));
    locks_.emplace(path, std::move(lock));
  }
  RETURN_IF_ERROR(SetLimit(parent, path, limits));
  // To move one thread the kernel need not stop all forks on the host, which takes milliseconds.
  return path + (parent.version_2 ? "/cgroup.procs" : "/tasks");
}

}  // namespace snapvm::vmm::jail
