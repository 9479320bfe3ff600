// Commands in a session: exec, shell, ps, attach and kill.
#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/follower.h"
#include "clients/cli/format.h"
#include "clients/cli/operands.h"
#include "clients/cli/policy/approvals.h"
#include "clients/cli/run/attach.h"
#include "clients/cli/run/latest.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

// `options`, and those that ReadRequest reads for both exec and shell.
std::vector<Option> WithExecOptions(std::vector<Option> options) {
  options = WithCwdEnvUserOptions(std::move(options));
  options.insert(options.end(),
                 {{"tool", "NAME", "runs it with this tool's grants in the policy, and no more"},
                  LabelOption(),
                  RequestIdOption()});
  return options;
}

StatusOr<v1::ExecRequest> ReadRequest(const Context& context, bool terminal) {
  v1::ExecRequest request;
  request.set_session(context.operand(0));
  RETURN_IF_ERROR(context.DescribeStep(request));
  if (context.Has("tool") && context.Value("tool").empty()) {
    return UsageError("--tool is empty; 'snapctl policy show' lists a session's tools");
  }
  request.set_tool(context.Value("tool"));
  v1::CommandSpec& spec = *request.mutable_spec();
  if (terminal) {
    *spec.mutable_terminal() = CurrentTerminalSize();
    const char* kind = std::getenv("TERM");
    spec.add_environment(Cat("TERM=", kind != nullptr && *kind != '\0' ? kind : "xterm"));
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> variables, context.Variables("env"));
  spec.mutable_environment()->Add(variables.begin(), variables.end());
  spec.set_directory(context.Value("cwd"));
  spec.set_user(context.Value("user"));
  return request;
}

Status Follow(Context& context, FollowOptions options,
              const std::function<StatusOr<CommandHandle>()>& start) {
  if (options.session.empty()) options.session = context.operand(0);
  options.json = context.json();
  ASSIGN_OR_RETURN(const int status, FollowCommand(options, start));
  context.set_exit_status(status);
  return OkStatus();
}

StatusOr<CommandHandle> Start(const Context& context, v1::ExecRequest request) {
  const auto started = std::make_shared<std::atomic<bool>>(false);
  ReportPendingApprovals(context.client(), request.session(), [started](v1::Approval::Kind kind) {
    return kind == v1::Approval::CONNECTION || kind == v1::Approval::REQUEST ||
           (kind == v1::Approval::COMMAND && !*started);
  });
  StatusOr<CommandHandle> command = context.client().Exec(std::move(request));
  *started = true;
  return command;
}

Status ExecDetached(Context& context, v1::ExecRequest request) {
  request.set_detach(true);
  ASSIGN_OR_RETURN(const CommandHandle handle, Start(context, std::move(request)));
  v1::CommandUpdate update;
  *update.mutable_started() = handle.started();
  const v1::Command& command = handle.started().command();
  WarnIfUnsynced(handle.started().step());
  const v1::Exit::Cause cause = command.exit().cause();
  if (cause == v1::Exit::NOT_FOUND || cause == v1::Exit::NOT_EXECUTABLE ||
      cause == v1::Exit::NOT_STARTED) {
    PrintNotice(command.exit().detail());
    context.set_exit_status(command.exit().status());
    return context.PrintResult(update, "");
  }
  return context.PrintResult(update, Printable(command.id()) + "\n");
}

Status Exec(Context& context) {
  if (context.Has("shell") && context.Value("shell").empty()) {
    return UsageError("exec: --shell is empty; give the shell a name, such as 'main'");
  }
  ASSIGN_OR_RETURN(v1::ExecRequest request, ReadRequest(context, context.Has("tty")));
  v1::CommandSpec& spec = *request.mutable_spec();
  for (size_t i = 1; i < context.operands().size(); ++i) spec.add_argv(context.operands()[i]);
  spec.set_shell(context.Value("shell"));
  spec.set_open_input(context.Has("interactive"));
  ASSIGN_OR_RETURN(const std::optional<Duration> timeout, context.Time("timeout"));
  if (timeout) *spec.mutable_timeout() = ToProto(*timeout);
  if (context.Has("detach")) return ExecDetached(context, std::move(request));
  return Follow(context, {.input = spec.open_input(), .signals = true, .join_terminals = true},
                [&] { return Start(context, std::move(request)); });
}

Status Shell(Context& context) {
  ASSIGN_OR_RETURN(v1::ExecRequest request, ReadRequest(context, /*terminal=*/true));
  for (const char* word : {"sh", "-c", kStartShell}) request.mutable_spec()->add_argv(word);
  return Follow(context,
                {.input = true, .signals = true, .join_terminals = true, .hang_up_on_term = true},
                [&] { return Start(context, std::move(request)); });
}

Status AttachToMain(Context& context, const FollowTarget& target) {
  const bool terminal = target.command.terminal() && HasUserTerminal(context);
  ASSIGN_OR_RETURN(const FollowResult result,
                   FollowMainCommand(context, target, terminal, context.Has("interactive")));
  PrintNextSteps(target.session, /*running=*/!result.exit);
  return OkStatus();
}

Status Attach(Context& context) {
  const bool input = context.Has("interactive");
  if (input && context.Has("no-wait")) {
    return UsageError("attach: -i needs to wait for the command; leave out --no-wait");
  }
  v1::AttachRequest request;
  ASSIGN_OR_RETURN(*request.mutable_session(),
                   SessionOrLatest(context.client(), context.operand(0)));
  request.set_command_id(context.operand(1));
  if (context.operands().size() < 2) {
    FollowTarget target;
    ASSIGN_OR_RETURN(target.session, context.client().GetSession(request.session()));
    ASSIGN_OR_RETURN(target.command, FindMainCommand(context.client(), target.session));
    if (!context.Has("no-wait") && !context.Has("offset")) return AttachToMain(context, target);
    request.set_command_id(target.command.id());
  }
  request.set_no_wait(context.Has("no-wait"));
  ASSIGN_OR_RETURN(const std::optional<uint64_t> offset, context.Size("offset"));
  request.set_output_offset(offset.value_or(0));
  return Follow(context,
                {.session = request.session(),
                 .output_offset = request.output_offset(),
                 .input = input,
                 .signals = input,
                 .join_terminals = !request.no_wait()},
                [&] { return context.client().Attach(request); });
}

Table::Cell CommandState(const v1::Command& command) {
  if (command.state() != v1::Command::ENDED) {
    return {Words(v1::Command::State_Name(command.state())), Color::kYellow};
  }
  const v1::Exit& exit = command.exit();
  const std::string cause = exit.cause() == v1::Exit::EXITED
                                ? ""
                                : Cat(" (", Words(v1::Exit::Cause_Name(exit.cause())), ")");
  return {Cat("exit ", exit.status(), cause), exit.status() == 0 ? Color::kGreen : Color::kRed};
}

Status ListCommands(Context& context) {
  v1::ListCommandsRequest request;
  request.set_session(context.operand(0));
  ASSIGN_OR_RETURN(const std::vector<v1::Command> commands, context.client().ListCommands(request));
  if (context.json()) return PrintJsonList(commands, &v1::ListCommandsResponse::mutable_commands);
  Table table({"ID", "PID", "STATE", "STARTED", "OUTPUT", "COMMAND"});
  for (const v1::Command& command : commands) {
    const std::string where = command.terminal()        ? "[terminal] "
                              : command.shell().empty() ? ""
                                                        : Cat("[shell ", command.shell(), "] ");
    const std::string tool = command.tool().empty() ? "" : Cat("[tool ", command.tool(), "] ");
    table.AddRow({command.id(), Cat(command.pid()), CommandState(command),
                  FormatAge(command.start_time()), FormatSize(command.output_bytes()),
                  Cat(tool, where, command.summary())});
  }
  return Print(table.Render());
}

Status Kill(Context& context) {
  ASSIGN_OR_RETURN(const int signal,
                   ParseSignal(context.Has("signal") ? context.Value("signal") : "TERM"));
  v1::SignalCommandRequest request;
  request.set_session(context.operand(0));
  request.set_signal(signal);
  RETURN_IF_ERROR(context.DescribeStep(request));
  return context.ForEachOperand(1,
                                [&](const std::string& command, const std::string& id) -> Status {
                                  request.set_command_id(command);
                                  request.set_request_id(id);
                                  ASSIGN_OR_RETURN(const v1::SignalCommandResponse response,
                                                   context.client().SignalCommand(request));
                                  WarnIfUnsynced(response.step());
                                  return context.PrintResult(response, "");
                                });
}

}  // namespace

void AddExecCommands(Commands& commands) {
  commands.push_back(
      {.name = "exec",
       .operands = "SESSION -- ARGV...",
       .summary = "runs a command in a session, as a step",
       .details = "Prints its output byte for byte, and returns once the step's snapshot is "
                  "durable. Ctrl-C and other signals go to the command; a second Ctrl-C leaves it "
                  "running and returns.\n\n"
                  "Exits with the command's status, or: 128+N killed by signal N; 124 timed out; "
                  "125 snapvm failed, or wrong usage; 126 not executable; 127 not found.",
       .options = WithExecOptions(
           {{"interactive", "", "passes stdin", 'i'},
            {"tty", "", "runs it on a terminal, joined to yours if you have one", 't'},
            {"detach", "", "prints the command's id, and does not wait", 'd'},
            {"timeout", "TIME", "then kills it, with all that it started"},
            {"shell", "NAME",
             "runs ARGV as a script in this persistent shell, which keeps its directory and "
             "variables"}}),
       .examples = {"snapctl exec work --cwd /src --timeout 10m -- make test",
                    "snapctl exec work -i -- sh -c 'wc -l > /count' < data.csv",
                    "snapctl exec work -d -- python3 -m http.server 8080",
                    "snapctl exec work --shell main -- 'cd /src && export CC=clang'"},
       .run = Exec,
       .passes_exit_status = true});
  commands.push_back({.name = "shell",
                      .operands = "SESSION",
                      .summary = "opens a terminal in a session",
                      .details = "Runs bash if the guest has it, else sh. To leave it running, "
                                 "type Enter, ~ and a full stop; 'snapctl attach' goes back.",
                      .options = WithExecOptions({}),
                      .examples = {"snapctl shell work --cwd /src"},
                      .run = Shell,
                      .passes_exit_status = true});
  commands.push_back({.name = "ps",
                      .operands = "SESSION",
                      .summary = "lists a session's commands",
                      .details = "Those that are running, and the latest 16 that ended with no one "
                                 "waiting. Does not wake the session.",
                      .examples = {"snapctl ps work"},
                      .run = ListCommands});
  commands.push_back(
      {.name = "attach",
       .operands = "[SESSION] [ID]",
       .summary = "prints a command's output, and waits for its end",
       .details = "Exits as 'snapctl exec' does. A command on a terminal is joined to yours; type "
                  "Enter, ~ and a full stop to leave it. Otherwise, and without -i, Ctrl-C only "
                  "stops the watching.\n\n"
                  "Without ID, it goes back to the command of 'snapctl run', or to the session's "
                  "only one, and shows its present screen in place of all its output. SESSION is "
                  "by default the latest that was run from this directory.",
       .options = {{"offset", "BYTES", "skips this much, of both streams together"},
                   {"no-wait", "", "prints what there is; exits with 0 if it is still running"},
                   {"interactive", "", "passes stdin and signals", 'i'}},
       .examples = {"snapctl attach work $(snapctl exec work -d -- make)"},
       .run = Attach,
       .passes_exit_status = true});
  commands.push_back(
      {.name = "kill",
       .operands = "SESSION ID...",
       .summary = "sends a signal to commands",
       .details = "It goes to each command's process group; KILL goes to all that it started. "
                  "'snapctl ps' lists the ids.",
       .options = {{"signal", "SIGNAL", "a name or a number; default: TERM", 's'},
                   LabelOption(),
                   RequestIdOption()},
       .examples = {"snapctl kill work \"$id\" --signal KILL"},
       .run = Kill});
}

}  // namespace snapvm::cli
