#include "vmm/jail/check.h"

#include <sys/statvfs.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::vmm::jail {
namespace {

namespace fs = std::filesystem;

// "?" if there is none, which no check accepts.
std::string Field(std::string_view status, std::string_view name) {
  const std::string label = Cat("\n", name, ":");
  const size_t start = status.find(label);
  if (start == std::string_view::npos) return "?";
  const std::string_view rest = status.substr(start + label.size());
  return std::string(absl::StripAsciiWhitespace(ToAbsl(rest.substr(0, rest.find('\n')))));
}

Status ExpectField(const JailedProcess& jailed, std::string_view name, std::string_view expected) {
  const std::string value = Field(jailed.status, name);
  if (value == expected) return OkStatus();
  return absl::FailedPreconditionError(Cat("the process has ", name, " ", Quoted(value)));
}

StatusOr<std::string> ReadLink(const std::string& path) {
  std::error_code error;
  std::string target = fs::read_symlink(path, error);
  if (error) return ErrnoError(error.value(), Cat("read ", path));
  return target;
}

}  // namespace

Status CheckCgroup(const JailedProcess& jailed, std::string_view controller) {
  ASSIGN_OR_RETURN(const std::string cgroups, ReadFile(jailed.directory + "/cgroup", kMiB));
  std::string path = CgroupPath(cgroups, controller);
  if (path.empty()) path = CgroupPath(cgroups, "");
  if (path.ends_with("/" + jailed.cgroup_name)) return OkStatus();
  return absl::FailedPreconditionError(Cat("the process is in the cgroup ", Quoted(path)));
}

Status CheckNamespace(const JailedProcess& jailed, std::string_view kind) {
  ASSIGN_OR_RETURN(const std::string theirs, ReadLink(Cat(jailed.directory, "/ns/", kind)));
  ASSIGN_OR_RETURN(const std::string ours, ReadLink(Cat("/proc/self/ns/", kind)));
  if (theirs != ours) return OkStatus();
  return absl::FailedPreconditionError("the process is in the daemon's namespace");
}

Status CheckRoot(const JailedProcess& jailed) {
  for (const char* link : {"/root/", "/cwd/"}) {
    const std::string path = jailed.directory + link;
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListNames(path));
    if (!names.empty()) {
      return absl::FailedPreconditionError(Cat("the process can see ", Quoted(names[0])));
    }
    struct statvfs info {};
    if (statvfs(path.c_str(), &info) != 0) return ErrnoError("look at the root");
    if ((info.f_flag & ST_RDONLY) == 0) return absl::FailedPreconditionError("it is writable");
  }
  return OkStatus();
}

Status CheckUser(const JailedProcess& jailed) {
  const uint32_t id = jailed.plan.user;
  const std::string four_times = Cat(id, "\t", id, "\t", id, "\t", id);
  RETURN_IF_ERROR(ExpectField(jailed, "Uid", four_times));
  RETURN_IF_ERROR(ExpectField(jailed, "Gid", four_times));
  return ExpectField(jailed, "Groups", "");
}

Status CheckCapabilities(const JailedProcess& jailed) {
  for (const char* set : {"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"}) {
    RETURN_IF_ERROR(ExpectField(jailed, set, "0000000000000000"));
  }
  return OkStatus();
}

Status CheckNoNewPrivileges(const JailedProcess& jailed) {
  return ExpectField(jailed, "NoNewPrivs", "1");
}

Status CheckDescriptors(const JailedProcess& jailed) {
  const std::string directory = jailed.directory + "/fd/";
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListNames(directory));
  for (const std::string& name : names) {
    const StatusOr<std::string> target = ReadLink(directory + name);
    if (absl::IsNotFound(target.status())) continue;  // Closed meanwhile.
    RETURN_IF_ERROR(target.status());
    // Sockets, pipes and the like have no path. A ring does its work out of seccomp's sight.
    const bool has_path =
        target->starts_with('/') && *target != "/dev/null" && *target != "/dev/kvm";
    if (has_path || absl::StrContains(*target, "io_uring")) {
      return absl::FailedPreconditionError(Cat("the process holds ", Quoted(*target), " open"));
    }
  }
  return OkStatus();
}

Status CheckFilter(const JailedProcess& jailed) {
  if (CountFilters(jailed.status) > jailed.filters_at_start) return OkStatus();
  return absl::FailedPreconditionError("the process has not installed its final filter");
}

int CountFilters(std::string_view status) {
  int count = 0;
  return absl::SimpleAtoi(Field(status, "Seccomp_filters"), &count) ? count : 0;
}

std::string CgroupPath(std::string_view cgroups, std::string_view controller) {
  for (const absl::string_view line : absl::StrSplit(ToAbsl(cgroups), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 &&
        absl::StrContains(Cat(",", fields[1], ","), Cat(",", controller, ","))) {
      return fields[2];
    }
  }
  return "";
}

StatusOr<std::vector<std::string>> ListNames(const std::string& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; !error && it != end; it.increment(error)) {
    names.push_back(it->path().filename());
  }
  if (error) return ErrnoError(error.value(), Cat("list ", Printable(directory)));
  return names;
}

}  // namespace snapvm::vmm::jail
