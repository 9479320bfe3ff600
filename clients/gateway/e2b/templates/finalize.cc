#include "clients/gateway/e2b/templates/finalize.h"

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "clients/gateway/e2b/templates/scripts.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

// The most that an image's readiness check may have.
constexpr std::chrono::minutes kReadyTimeLimit(8);

}  // namespace

Status ConfigureTemplate(const Client& daemon, BuildWorkspace& workspace, uint64_t disk_bytes,
                         uint64_t wanted_mib) {
  v1::CommandSpec spec = FinalizeCommand();
  *spec.mutable_timeout() = ToProto(kReadyTimeLimit);
  ASSIGN_OR_RETURN(const v1::Step begun, workspace.Begin("finalize", spec));
  v1::AttachRequest attach;
  attach.set_session(workspace.session().id());
  attach.set_command_id(begun.command_id());
  ASSIGN_OR_RETURN(CommandHandle command, daemon.Attach(attach));
  ASSIGN_OR_RETURN(const CommandResult result, command.Wait(kKiB));
  RETURN_IF_ERROR(
      CheckCommandOutcome(Cat("error running configuration script ", Quoted(result.standard_error)),
                          {result.command.exit(), result.step}));
  uint64_t free_kib = 0;
  if (!absl::SimpleAtoi(result.standard_output, &free_kib) || free_kib / 1024 >= wanted_mib) {
    return OkStatus();
  }
  v1::UpdateSessionRequest grow;
  grow.set_session(workspace.session().id());
  grow.set_request_id(Cat("e2b-", workspace.session().id(), "-grow"));
  // The file system takes a part of what is added.
  const uint64_t added_mib = (wanted_mib - free_kib / 1024) * 11 / 10 + 1;
  grow.mutable_machine()->set_disk_bytes(disk_bytes + added_mib * kMiB);
  return daemon.UpdateSession(grow).status();
}

Status StartTemplate(const BuildPlan& plan, const BuildContext& context,
                     const v1::ImageConfig& base, BuildWorkspace& workspace,
                     BuildFollower& follower, v1::ImageOptions& options) {
  v1::CommandSpec start;
  v1::CommandSpec ready;
  if (!plan.start.empty() || !plan.ready.empty()) {
    const std::string check = plan.ready.empty() ? "sleep 20" : PortableReadyCheck(plan.ready);
    options.set_start(plan.start.empty() ? "" : InContext(plan.start, context));
    options.set_ready(InContext(check, context));
    *options.mutable_ready_timeout() = ToProto(kReadyTimeLimit);
    if (!plan.start.empty()) start = ShellCommand(options.start(), context.user);
    ready = ShellCommand(options.ready(), context.user);
  } else {
    *start.mutable_argv() = base.start_command();
    *ready.mutable_argv() = base.ready_command();
    if (ready.argv().empty() && !start.argv().empty()) ready = ShellCommand("sleep 1", "");
  }
  if (ready.argv().empty()) return OkStatus();

  std::function<Status()> watch_start;
  if (!start.argv().empty()) {
    ASSIGN_OR_RETURN(const v1::Step begun, workspace.Begin("start", start, /*detach=*/true));
    watch_start = [&, begun]() -> Status {
      ASSIGN_OR_RETURN(
          const std::optional<v1::Exit> exit,
          follower.Poll({begun, "finalize", "[start]", &BuildProgress::start_output_bytes}));
      if (!exit || exit->status() == 0) return OkStatus();
      return CheckCommandOutcome("error running start command", {*exit, begun});
    };
  }
  v1::CommandSpec retry = RetryCommand(ready);
  *retry.mutable_timeout() = ToProto(kReadyTimeLimit);
  ASSIGN_OR_RETURN(const v1::Step begun, workspace.Begin("ready", retry));
  ASSIGN_OR_RETURN(const BuildFollower::Outcome outcome,
                   follower.Wait({begun, "finalize", "[ready]"}, watch_start));
  return CheckCommandOutcome("error running ready command", outcome);
}

}  // namespace snapvm::gateway
