// The messages between the daemon and the jailer, the program that applies the steps.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::vmm::jail {

struct Plan {
  std::set<std::string> waived;
  uint32_t user = 0;
  // By step, the file through which a process joins that step's cgroup.
  std::map<std::string, std::string> cgroup_files;
  // What is in the root while the program starts.
  std::vector<std::string> visible_paths;
  // The program's descriptors. The jailer's own two come after them.
  int fd_count = 0;
  // Empty for a trial, which takes the steps and exits.
  std::vector<std::string> argv;
  std::vector<std::string> environment;

  bool InForce(std::string_view step) const { return !waived.contains(std::string(step)); }

  // A SOCK_SEQPACKET socket for Reports. It closes when the program starts.
  int report_fd() const { return fd_count; }
  // A file that holds the seccomp filter for the program's start.
  int filter_fd() const { return fd_count + 1; }
};

// As the jailer's arguments.
std::vector<std::string> EncodePlan(const Plan& plan);
StatusOr<Plan> DecodePlan(std::span<char* const> arguments);

struct Report {
  enum Kind {
    kForked,  // `pid`, another child of the daemon's, goes on in the jailer's place.
    kRoot,    // Comes with a descriptor through which the daemon can empty the root.
    kReady,   // Waits for one byte.
    kFailed,  // `step` is empty if all were taken.
  };

  Kind kind = kFailed;
  pid_t pid = 0;
  char step[32] = {};
  char cause[400] = {};
};

// `passed` may be -1.
Status SendReport(const Plan& plan, const Report& report, int passed = -1);

}  // namespace snapvm::vmm::jail
