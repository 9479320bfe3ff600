// Limits on one process, through cgroups of version 1 or 2 that are made under this process's own.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::vmm::jail {

struct Limits {
  uint64_t memory_bytes = 0;
  uint32_t cpus = 0;  // Processor seconds in each second.
  uint32_t threads = 0;
};

// Where new cgroups with one controller go.
struct CgroupParent {
  std::string controller;  // "memory", "cpu" or "pids".
  std::string directory;
  bool version_2 = false;
};

// From the text of /proc/self/cgroup and of /proc/self/mountinfo.
StatusOr<CgroupParent> FindCgroupParent(const std::string& controller, std::string_view cgroups,
                                        std::string_view mounts);

// Finds it, readies it for children, and removes those that a killed daemon left there.
//
// Version 2 limits the children of a cgroup only if it has no processes itself. So this process,
// which must be alone in its cgroup, moves into a new child of it.
StatusOr<CgroupParent> OpenCgroupParent(const std::string& controller);

// One process's cgroups, all of one name. Destruction removes them; the process must have ended.
class Cgroups {
 public:
  Cgroups();
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups();

  const std::string& name() const { return name_; }

  // Sets the limit of the parent's controller. Returns the file to which a process with one thread
  // writes "0" to come under it.
  StatusOr<std::string> Limit(const CgroupParent& parent, const Limits& limits);

 private:
  const std::string name_;
  // By directory. A cgroup that nobody has locked was left behind.
  std::map<std::string, Fd> locks_;
};

}  // namespace snapvm::vmm::jail
