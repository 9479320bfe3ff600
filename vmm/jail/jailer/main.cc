// snapvm-jailer: takes the steps of the plan in its arguments, and becomes the plan's program.
//
// The daemon's threads rule out taking them between fork and exec. This program has no privilege
// but that of whoever runs it.

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/fd.h"
#include "base/text.h"
#include "vmm/jail/plan.h"
#include "vmm/jail/steps.h"

namespace snapvm::vmm::jail {
namespace {

int Fail(const Plan& plan, std::string_view step, const Status& cause) {
  Report report{.kind = Report::kFailed};
  step.copy(report.step, sizeof report.step - 1);
  ToStd(cause.message()).copy(report.cause, sizeof report.cause - 1);
  SendReport(plan, report).IgnoreError();
  return 1;
}

// A fork or a change of user undoes this, so it comes last. In a pid namespace getppid() cannot
// tell whether the daemon died before it; the daemon's answer does.
Status DieWithDaemon(const Plan& plan) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) return ErrnoError("ask to die with the daemon");
  RETURN_IF_ERROR(SendReport(plan, {.kind = Report::kReady}));
  char answer[1];
  return ReadExactly(plan.report_fd(), answer);
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

int Run(Plan& plan) {
  for (const int fd : {plan.report_fd(), plan.filter_fd()}) fcntl(fd, F_SETFD, FD_CLOEXEC);
  for (const Step& step : Steps()) {
    if (!plan.InForce(step.name)) continue;
    if (const Status status = step.apply(plan); !status.ok()) return Fail(plan, step.name, status);
  }
  if (const Status status = DieWithDaemon(plan); !status.ok()) return Fail(plan, "", status);
  if (plan.argv.empty()) return 0;
  execve(plan.argv[0].c_str(), Pointers(plan.argv).data(), Pointers(plan.environment).data());
  const int error = errno;
  return Fail(plan, "", ErrnoError(error, Cat("start ", Quoted(plan.argv[0]), " in its jail")));
}

int Main(int argc, char** argv) {
  StatusOr<Plan> plan = DecodePlan(std::span<char* const>(argv, argc).subspan(argc > 0 ? 1 : 0));
  if (plan.ok()) return Run(*plan);
  (void)std::fputs(
      Cat("snapvm-jailer is for snapvmd alone: ", plan.status().message(), "\n").c_str(), stderr);
  return 2;
}

}  // namespace
}  // namespace snapvm::vmm::jail

int main(int argc, char** argv) { return snapvm::vmm::jail::Main(argc, argv); }
