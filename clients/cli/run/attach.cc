#include "clients/cli/run/attach.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/command.h"
#include "clients/cli/follower.h"
#include "clients/cli/output.h"
#include "clients/cli/run/latest.h"
#include "clients/cli/run/notices.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

// How much earlier output is printed without a terminal.
constexpr uint64_t kShownPastBytes = 64 * kKiB;

StatusOr<FollowResult> FollowStreams(const Context& context, const FollowTarget& target,
                                     bool input) {
  const Client& client = context.client();
  SessionWatcher watcher(client, target.session, target.expected_refusals,
                         [](const auto& refusals, const auto& waits, const Waiting&) {
                           for (const std::string& line : refusals) PrintNotice(line);
                           for (const std::string& line : waits) PrintNotice(line);
                         });
  v1::AttachRequest request;
  request.set_session(target.session.name());
  request.set_command_id(target.command.id());
  const uint64_t printed = target.command.output_bytes();
  request.set_output_offset(printed - std::min(printed, kShownPastBytes));
  if (request.output_offset() > 0) {
    PrintNotice(Cat("leaving out its first ", FormatSize(request.output_offset()),
                    "; --offset 0 prints all"));
  }
  std::optional<v1::Exit> exit;
  const auto on_ended = [&](const v1::Command& command) {
    exit = command.exit();
    watcher.CatchUp();
  };
  const auto start = [&]() -> StatusOr<CommandHandle> {
    if (!request.command_id().empty()) return client.Attach(request);
    ASSIGN_OR_RETURN(CommandHandle command, target.start(client));
    request.set_command_id(command.started().command().id());
    return command;
  };
  while (true) {
    const StatusOr<int> status = FollowCommand({.session = request.session(),
                                                .output_offset = request.output_offset(),
                                                .json = context.json(),
                                                .input = input,
                                                .signals = input || target.start,
                                                .leave_on_hang_up = true,
                                                .on_ended = on_ended},
                                               start);
    if (status.ok()) return FollowResult{*status, exit};
    const std::optional<v1::Command> rewound =
        FindRewound(client, request.session(), request.command_id(), status.status());
    if (!rewound) return status.status();
    PrintNotice(RewoundNotice(status.status()));
    request.set_output_offset(rewound->output_bytes());
  }
}

}  // namespace

bool HasUserTerminal(const Context& context) {
  return !context.json() && isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
}

StatusOr<v1::Command> FindMainCommand(const Client& client, const v1::Session& session) {
  v1::ListCommandsRequest request;
  request.set_session(session.id());
  ASSIGN_OR_RETURN(std::vector<v1::Command> commands, client.ListCommands(request));
  const std::string& name = session.name();
  if (commands.empty()) {
    return absl::NotFoundError(Cat("no command is running in ", name,
                                   "; start one with: snapctl shell ", name, " --user user"));
  }
  const auto runs = [](const v1::Command& command) {
    return command.state() != v1::Command::ENDED;
  };
  const auto running = std::ranges::count_if(commands, runs);
  if (running == 0) return commands.back();
  // The list is oldest first, and nothing runs in a session before the command of `run`.
  if (running == 1 || WasRun(session)) return *std::ranges::find_if(commands, runs);
  return UsageError(Cat(running, " commands are running in ", name,
                        "; give the id of one, from: snapctl ps ", name));
}

StatusOr<FollowResult> FollowMainCommand(Context& context, const FollowTarget& target,
                                         bool terminal, bool input) {
  ASSIGN_OR_RETURN(const Duration retry_time, RetryTime());
  const ClientOptions options{
      .home = context.Value("home"),
      .retry_time = std::chrono::ceil<std::chrono::milliseconds>(retry_time)};
  StatusOr<FollowResult> result =
      terminal ? JoinTerminal(options, target) : FollowStreams(context, target, input);
  if (result.ok()) context.set_exit_status(result->status);
  const v1::ErrorReason reason = ReasonOf(result.status());
  if (!terminal || (reason != v1::SESSION_PAUSED && reason != v1::DAEMON_UNAVAILABLE))
    return result;
  return Status(result.status().code(),
                Cat(result.status().message(), "; then: snapctl attach ", target.session.name()));
}

void PrintNextSteps(const v1::Session& session, bool running) {
  const std::string& name = session.name();
  if (running) PrintNotice(Cat("it keeps running; go back with: snapctl attach ", name));
  if (!WasRun(session)) return;
  PrintNotice(Cat("see its work with: snapctl changes ", name));
  PrintNotice(Cat("bring that here with: snapctl apply ", name));
  if (!running) PrintNotice(Cat("the session is kept until: snapctl rm ", name));
}

}  // namespace snapvm::cli
