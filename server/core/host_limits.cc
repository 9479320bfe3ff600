#include "server/core/host_limits.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "vmm/jail/cgroups.h"

namespace snapvm::server {
namespace {

// More than any host has, and small enough to multiply.
constexpr uint64_t kUnlimited = uint64_t{1} << 56;

// A file that holds one number. "max", or no file, is kUnlimited.
uint64_t NumberIn(const std::string& path) {
  uint64_t number = 0;
  const bool found = absl::SimpleAtoi(ReadFile(path, kKiB).value_or(""), &number);
  return found ? std::min(number, kUnlimited) : kUnlimited;
}

// The number on the line of `text` that begins with `name`.
uint64_t FieldOf(const std::string& text, std::string_view name, uint64_t otherwise) {
  const size_t at = Cat("\n", text).find(Cat("\n", name, " "));
  return at == std::string::npos ? otherwise
                                 : std::strtoull(text.c_str() + at + name.size(), nullptr, 10);
}

// Empty if the controller is not mounted.
std::string OwnCgroup(const std::string& controller) {
  const auto found =
      vmm::jail::FindCgroupParent(controller, ReadFile("/proc/self/cgroup", kMiB).value_or(""),
                                  ReadFile("/proc/self/mountinfo", 64 * kMiB).value_or(""));
  return found.ok() ? found->directory : "";
}

std::vector<std::string> WithAncestors(const std::string& cgroup) {
  std::vector<std::string> all;
  std::error_code error;
  for (std::filesystem::path path = cgroup;
       path.has_relative_path() && exists(path / "cgroup.procs", error);
       path = path.parent_path()) {
    all.push_back(path);
  }
  return all;
}

uint64_t ResourceLimit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? std::min<uint64_t>(limit.rlim_cur, kUnlimited)
                                          : kUnlimited;
}

}  // namespace

HostMemory ReadHostMemory() {
  static const std::string cgroup = OwnCgroup("memory");
  const std::string text = ReadFile("/proc/meminfo", kMiB).value_or("");
  return WithinCgroup({FieldOf(text, "MemTotal:", kUnlimited / kKiB) * kKiB,
                       FieldOf(text, "MemAvailable:", kUnlimited / kKiB) * kKiB},
                      cgroup);
}

HostMemory WithinCgroup(HostMemory memory, const std::string& directory) {
  const uint64_t machine_bytes = memory.total_bytes;
  for (const std::string& cgroup : WithAncestors(directory)) {
    const uint64_t limit_1 = NumberIn(cgroup + "/memory.limit_in_bytes");
    const uint64_t limit =
        std::min({limit_1, NumberIn(cgroup + "/memory.max"), NumberIn(cgroup + "/memory.high")});
    if (limit >= machine_bytes) continue;
    const bool version_1 = limit == limit_1;
    const uint64_t used =
        NumberIn(cgroup + (version_1 ? "/memory.usage_in_bytes" : "/memory.current"));
    // The kernel drops cached files before it kills anything.
    const std::string stat = ReadFile(cgroup + "/memory.stat", kMiB).value_or("");
    const std::string_view prefix = version_1 ? "total_" : "";
    const uint64_t reclaimable = FieldOf(stat, Cat(prefix, "active_file"), 0) +
                                 FieldOf(stat, Cat(prefix, "inactive_file"), 0) +
                                 FieldOf(stat, "slab_reclaimable", 0);
    const uint64_t needed = std::min(limit, used - std::min(used, reclaimable));
    memory.total_bytes = std::min(memory.total_bytes, limit);
    memory.available_bytes = std::min(memory.available_bytes, limit - needed);
  }
  return memory;
}

uint64_t MaxDescriptors() { return ResourceLimit(RLIMIT_NOFILE); }

uint64_t MaxThreads() {
  uint64_t threads = ResourceLimit(RLIMIT_NPROC);
  for (const std::string& cgroup : WithAncestors(OwnCgroup("pids"))) {
    threads = std::min(threads, NumberIn(cgroup + "/pids.max"));
  }
  return threads;
}

uint64_t MaxStacks() {
  size_t stack_bytes = 8 * kMiB;
  if (pthread_attr_t defaults; pthread_getattr_default_np(&defaults) == 0) {
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_destroy(&defaults);
  }
  return ResourceLimit(RLIMIT_AS) / stack_bytes;
}

Status ExplainShortage(const Status& status) {
  const int error = ErrnoOf(status);
  const bool refused = error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
  if (!refused || ReasonOf(status) != v1::ERROR_REASON_UNSPECIFIED) return status;
  return Error(v1::NO_CAPACITY, Cat("the daemon is at a limit of its host's (", status.message(),
                                    "); try again when less is running"));
}

}  // namespace snapvm::server
