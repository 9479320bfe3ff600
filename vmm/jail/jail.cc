#include "vmm/jail/jail.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "vmm/jail/check.h"
#include "vmm/jail/root.h"
#include "vmm/jail/steps.h"

namespace snapvm::vmm::jail {
namespace {

constexpr char kJailerFile[] = "/snapvm-jailer";
constexpr std::chrono::seconds kJailerTimeout(60);

constexpr std::pair<const char*, const char*> kControllers[] = {
    {kMemoryLimit, "memory"}, {kCpuLimit, "cpu"}, {kProcessLimit, "pids"}};

Status WithRemedy(const Status& status) {
  const std::string step = FailedStep(status);
  if (step.empty()) return status;
  return absl::FailedPreconditionError(
      Cat(status.message(), "; mend that, or give snapvmd --waive ", step));
}

Status ErrorFromReport(const Report& report) {
  const Status cause = absl::FailedPreconditionError(report.cause);
  return report.step[0] == '\0' ? cause : StepFailure(report.step, cause);
}

}  // namespace

Status Jail::AwaitProgram(int reports, Child jailer) {
  const Deadline deadline = After(kJailerTimeout);
  Status outcome = absl::InternalError("the jailer died");
  // A failure does not end this, since the report of the process to reap may come after it.
  while (true) {
    Report report;
    Fd passed;
    const std::span<char> buffer(reinterpret_cast<char*>(&report), sizeof report);
    ASSIGN_OR_RETURN(const size_t got, ReceiveWithFd(reports, buffer, passed, deadline));
    if (got != sizeof report) break;
    switch (report.kind) {
      case Report::kForked: {
        ASSIGN_OR_RETURN(Child forked, Child::Adopt(report.pid));
        process_.emplace(std::move(forked));
        break;
      }
      case Report::kRoot:
        root_ = std::move(passed);
        break;
      case Report::kReady:
        outcome = WriteAll(reports, "!", deadline);
        break;
      case Report::kFailed:
        outcome = ErrorFromReport(report);
        break;
    }
  }
  if (!process_) process_.emplace(std::move(jailer));
  return outcome;
}

Status Jail::EmptyRoot() {
  ASSIGN_OR_RETURN(const std::string status,
                   ReadFile(Cat("/proc/", process_->pid(), "/status"), kMiB));
  filters_at_start_ = CountFilters(status);
  if (!plan_.InForce(kEmptyRoot)) return OkStatus();
  const Fd root = std::move(root_);
  return WithRemedy(StepFailure(kEmptyRoot, RemoveAllFromRoot(root.get())));
}

Status Jail::Check() const {
  JailedProcess jailed{.plan = plan_,
                       .directory = Cat("/proc/", process_->pid()),
                       .cgroup_name = cgroups_.name(),
                       .filters_at_start = filters_at_start_.value_or(INT32_MAX)};
  ASSIGN_OR_RETURN(jailed.status, ReadFile(jailed.directory + "/status", kMiB));
  for (const Step& step : Steps()) {
    if (!plan_.InForce(step.name)) continue;
    RETURN_IF_ERROR(WithRemedy(StepFailure(step.name, step.check(jailed))));
  }
  return OkStatus();
}

StatusOr<std::unique_ptr<JailFactory>> JailFactory::Open(const Options& options,
                                                         const std::string& helper_directory) {
  auto jail_factory = std::make_unique<JailFactory>();
  jail_factory->options_ = options;
  RETURN_IF_ERROR(WithRemedy(jail_factory->Prepare(helper_directory)));
  return jail_factory;
}

Status JailFactory::Prepare(const std::string& helper_directory) {
  // Taken now, so that an upgrade does not change it under a running daemon.
  ASSIGN_OR_RETURN(jailer_, OpenFile(helper_directory + kJailerFile, O_RDONLY));
  for (const auto& [step, controller] : kControllers) {
    if (options_.waived.contains(step)) continue;
    const StatusOr<CgroupParent> parent = OpenCgroupParent(controller);
    RETURN_IF_ERROR(StepFailure(step, parent.status()));
    cgroup_parents_[step] = *parent;
  }
  if (options_.waived.contains(kSeccomp)) return OkStatus();
  const StatusOr<Filters> filters = CompileFilters(!options_.waived.contains(kPidNamespace));
  RETURN_IF_ERROR(StepFailure(kSeccomp, filters.status()));
  filters_ = *filters;
  return OkStatus();
}

StatusOr<std::unique_ptr<Jail>> JailFactory::Start(const Program& program) {
  SNAPVM_CHECK(!program.argv.empty());
  StatusOr<std::unique_ptr<Jail>> jail = Enter(program);
  RETURN_IF_ERROR(WithRemedy(jail.status()));
  return jail;
}

StatusOr<std::unique_ptr<Jail>> JailFactory::Enter(const Program& program) {
  auto jail = std::make_unique<Jail>();
  Plan& plan = jail->plan_ = {.waived = options_.waived,
                              .fd_count = static_cast<int>(program.fds.size()),
                              .argv = program.argv,
                              .environment = program.environment};
  plan.visible_paths = PathsToStart(program.argv.empty() ? "/usr" : program.argv[0]);
  for (const auto& [step, parent] : cgroup_parents_) {
    const StatusOr<std::string> file = jail->cgroups_.Limit(parent, program.limits);
    RETURN_IF_ERROR(StepFailure(step, file.status()));
    plan.cgroup_files[step] = *file;
  }
  if (plan.InForce(kUser)) {
    StatusOr<UserIdLock> user = LockUserId(options_.users);
    RETURN_IF_ERROR(StepFailure(kUser, user.status()));
    jail->user_ = *std::move(user);
    plan.user = jail->user_.id;
  }

  ASSIGN_OR_RETURN(SocketPair reports, MakeSocketPair(SOCK_SEQPACKET));
  ASSIGN_OR_RETURN(const Fd filter, MakeMemoryFile("filter", filters_.start));
  SpawnOptions spawn{.argv = EncodePlan(plan),
                     .environment = std::vector<std::string>(),
                     .fds = program.fds,
                     .directory = "/",
                     .own_session = true};
  spawn.argv.insert(spawn.argv.begin(), Cat("/proc/", getpid(), "/fd/", jailer_.get()));
  spawn.fds.insert(spawn.fds.end(), {reports.theirs.get(), filter.get()});
  ASSIGN_OR_RETURN(Child jailer, spawner_.Spawn(spawn));
  reports.theirs.Reset();
  RETURN_IF_ERROR(jail->AwaitProgram(reports.ours.get(), std::move(jailer)));
  return jail;
}

StatusOr<std::map<std::string, std::string>> FindFailingSteps(Options options,
                                                              const std::string& helper_directory) {
  const Program trial{.limits = {.memory_bytes = 64 * kMiB, .cpus = 1, .threads = 4}};
  std::map<std::string, std::string> obstacles;
  while (true) {
    JailFactory jail_factory;
    jail_factory.options_ = options;
    Status status = jail_factory.Prepare(helper_directory);
    if (status.ok()) status = jail_factory.Enter(trial).status();
    if (status.ok()) return obstacles;
    const std::string step = FailedStep(status);
    if (step.empty() || !options.waived.insert(step).second) return status;
    obstacles[step] = std::string(status.message());
  }
}

}  // namespace snapvm::vmm::jail
