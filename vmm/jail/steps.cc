#include "vmm/jail/steps.h"

#include <sched.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "vmm/jail/apply.h"
#include "vmm/jail/check.h"
#include "vmm/jail/options.h"
#include "vmm/jail/root.h"

namespace snapvm::vmm::jail {
namespace {

constexpr char kStepPayload[] = "snapvm/jail-step";

// The cgroups come first, so that all the rest is charged to them. Each step up to "capabilities"
// needs a privilege that a later one gives up.
constexpr Step kSteps[] = {
    {kMemoryLimit, "has a limit on its memory",
     [](const Plan& plan) { return JoinCgroup(plan, kMemoryLimit); },
     [](const JailedProcess& jailed) { return CheckCgroup(jailed, "memory"); }},
    {kCpuLimit, "has a limit on its processor time",
     [](const Plan& plan) { return JoinCgroup(plan, kCpuLimit); },
     [](const JailedProcess& jailed) { return CheckCgroup(jailed, "cpu"); }},
    {kProcessLimit, "has a limit on its threads",
     [](const Plan& plan) { return JoinCgroup(plan, kProcessLimit); },
     [](const JailedProcess& jailed) { return CheckCgroup(jailed, "pids"); }},
    {kPidNamespace, "sees no other process", EnterPidNamespace,
     [](const JailedProcess& jailed) { return CheckNamespace(jailed, "pid"); }},
    {"ipc-namespace", "shares no System V or POSIX IPC",
     [](const Plan&) { return Unshare(CLONE_NEWIPC); },
     [](const JailedProcess& jailed) { return CheckNamespace(jailed, "ipc"); }},
    {"uts-namespace", "does not know the host's name", EnterUtsNamespace,
     [](const JailedProcess& jailed) { return CheckNamespace(jailed, "uts"); }},
    {"network-namespace", "is cut off from the host's network",
     [](const Plan&) { return Unshare(CLONE_NEWNET); },
     [](const JailedProcess& jailed) { return CheckNamespace(jailed, "net"); }},
    {kMountNamespace, "has mounts of its own", EnterMountNamespace,
     [](const JailedProcess& jailed) { return CheckNamespace(jailed, "mnt"); }},
    {kEmptyRoot, "has an empty, read-only root", EnterRoot, CheckRoot},
    {kUser, "has a user and a group of its own", BecomeUser, CheckUser},
    {"capabilities", "has no capabilities", DropCapabilities, CheckCapabilities},
    {"no-new-privileges", "cannot gain privileges", ForbidNewPrivileges, CheckNoNewPrivileges},
    {"descriptors", "holds no file or directory open", LimitDescriptors, CheckDescriptors},
    {kSeccomp, "can make only the system calls on a list", InstallStartFilter, CheckFilter},
};

std::vector<std::string> NamesOf(const Options& options, bool waived) {
  std::vector<std::string> names;
  for (const Step& step : kSteps) {
    if (options.waived.contains(step.name) == waived) names.emplace_back(step.name);
  }
  return names;
}

}  // namespace

std::span<const Step> Steps() { return kSteps; }

Status StepFailure(std::string_view step, const Status& cause) {
  if (cause.ok()) return cause;
  Status status = absl::FailedPreconditionError(
      Cat("the jail's step ", Quoted(step), " failed: ", cause.message()));
  status.SetPayload(kStepPayload, absl::Cord(ToAbsl(step)));
  return status;
}

std::string FailedStep(const Status& status) {
  return std::string(status.GetPayload(kStepPayload).value_or(absl::Cord()));
}

std::vector<std::string> StepsInForce(const Options& options) { return NamesOf(options, false); }
std::vector<std::string> StepsWaived(const Options& options) { return NamesOf(options, true); }

Status Waive(std::string_view names, Options& options) {
  const std::vector<std::string> known = StepsInForce({});
  for (const absl::string_view word : absl::StrSplit(ToAbsl(names), ',')) {
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(word));
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      return absl::InvalidArgumentError(
          Cat(Quoted(name), " is not one of ", absl::StrJoin(known, ", ")));
    }
    options.waived.insert(name);
  }
  return OkStatus();
}

StatusOr<UserRange> ParseUserRange(std::string_view text) {
  // Lower ids are those of people and services, and many programs take higher ones for negative.
  constexpr uint32_t kLowest = 1000;
  constexpr uint32_t kHighest = INT32_MAX;
  const std::vector<absl::string_view> ends = absl::StrSplit(ToAbsl(text), '-');
  UserRange range;
  if (ends.size() == 2 && absl::SimpleAtoi(ends[0], &range.first) &&
      absl::SimpleAtoi(ends[1], &range.last) && kLowest <= range.first &&
      range.first <= range.last && range.last <= kHighest) {
    return range;
  }
  return absl::InvalidArgumentError(
      Cat(Quoted(text), " is not FIRST-LAST, with ids from ", kLowest, " to ", kHighest));
}

}  // namespace snapvm::vmm::jail
