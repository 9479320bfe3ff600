// The ordered list of the steps that confine a process.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "vmm/jail/plan.h"

namespace snapvm::vmm::jail {

// The steps that other code must name.
inline constexpr char kMemoryLimit[] = "memory-limit";
inline constexpr char kCpuLimit[] = "cpu-limit";
inline constexpr char kProcessLimit[] = "process-limit";
inline constexpr char kPidNamespace[] = "pid-namespace";
inline constexpr char kMountNamespace[] = "mount-namespace";
inline constexpr char kEmptyRoot[] = "empty-root";
inline constexpr char kUser[] = "user";
inline constexpr char kSeccomp[] = "seccomp";

// A process in its jail, as the daemon sees it.
struct JailedProcess {
  const Plan& plan;
  std::string directory;  // In /proc.
  std::string status;     // The file of that name there.
  std::string cgroup_name;
  int filters_at_start = 0;
};

struct Step {
  const char* name;
  // What holds once it is taken, to follow "a VM's process".
  const char* guarantee;
  // In the jailer, before the program starts.
  Status (*apply)(const Plan& plan);
  // In the daemon, from what the kernel says, before the program is given anything untrusted.
  Status (*check)(const JailedProcess& jailed);
};

std::span<const Step> Steps();

// "the jail's step 'NAME' failed: <cause>", which remembers the step. OK stays OK.
Status StepFailure(std::string_view step, const Status& cause);

// The step that `status` names, or "".
std::string FailedStep(const Status& status);

}  // namespace snapvm::vmm::jail
