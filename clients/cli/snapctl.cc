#include "clients/cli/snapctl.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/help.h"
#include "clients/cli/image/commands.h"
#include "clients/cli/output.h"
#include "clients/cli/parser.h"
#include "clients/cli/run/command.h"

namespace snapvm::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr int kExitSnapvmFailed = 125;

StatusOr<Client> MakeClient(const Arguments& arguments) {
  if (arguments.Has("home") && arguments.Value("home").empty()) {
    return UsageError("--home is empty; give the daemon's directory");
  }
  ASSIGN_OR_RETURN(const Duration retry_time, RetryTime());
  const auto remark = [retry_time](const Status& cause) {
    if (!IsTerminal(STDERR_FILENO)) return;
    PrintNotice(Cat(cause.message(), "; waiting up to ", FormatDuration(retry_time), " for it"));
  };
  return Client::Create({.home = arguments.Value("home"),
                         .retry_time = std::chrono::ceil<std::chrono::milliseconds>(retry_time),
                         .on_retry = remark});
}

// Runs no destructors: nothing is buffered, and gRPC's shutdown would only add to the wait.
[[noreturn]] void Exit(const Command* command, const Status& status, int status_if_ok = 0) {
  if (status.ok()) std::_Exit(status_if_ok);
  if (ErrnoOf(status) == EPIPE) std::_Exit(128 + SIGPIPE);
  PrintNotice(ToStd(status.message()));
  if (command != nullptr && command->passes_exit_status) std::_Exit(kExitSnapvmFailed);
  std::_Exit(IsUsageError(status) ? kExitUsage : kExitFailure);
}

}  // namespace

Commands AllCommands() {
  Commands commands;
  for (const auto add :
       {AddRunCommand,         AddSessionCommands,  AddWorkTreeCommands,  AddExecCommands,
        AddForwardCommand,     AddSshCommands,      AddFileCommands,      AddSnapshotCommands,
        AddReportCommands,     AddHistoryCommands,  AddTranscriptCommand, AddDiskCommands,
        AddInspectionCommands, AddReplayCommands,   AddAuditCommands,     AddAuditReportCommands,
        AddHoldCommands,       AddPurgeCommands,    AddStoreCommands,     AddRemoteCommands,
        AddPolicyCommands,     AddApprovalCommands, AddSecretCommands,    AddTokenCommands,
        AddImageCommands,      AddMcpCommand,       AddServeCommand,      AddPreviewCommand,
        AddDoctorCommand}) {
    add(commands);
  }
  return commands;
}

void RunSnapctl(const std::vector<std::string>& words) {
  const Commands commands = AllCommands();
  CommandLine line = ParseCommandLine(commands, words);
  const Command* command = line.command;
  if (!line.status.ok()) Exit(command, line.status);
  if (line.arguments.Has("help")) Exit(command, Print(Help(commands, command)));
  if (line.arguments.Has("version")) Exit(command, Print(Cat("snapctl ", Version(), "\n")));

  StatusOr<Client> client = MakeClient(line.arguments);
  if (!client.ok()) Exit(command, client.status());
  Context context(std::move(line.arguments), *std::move(client));
  const Status status = command->run(context);
  Exit(command, status, context.exit_status());
}

}  // namespace snapvm::cli
