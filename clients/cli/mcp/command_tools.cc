// The tools that run and follow commands.
//
// A command goes to a named shell, and not to `sh -c`, so that the policy's rules on commands see
// the line that the model wrote.
#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "clients/cli/mcp/advice.h"
#include "clients/cli/mcp/excerpt.h"
#include "clients/cli/mcp/tool.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::cli::mcp {
namespace {

using Report = v1::CommandUpdate::Report;
using std::chrono::seconds;

// Many clients give up on a call after a minute, and the model then learns nothing.
constexpr uint64_t kDefaultTimeoutSeconds = 50;
constexpr uint64_t kMaxTimeoutSeconds = 24 * 3600;
// The guest enforces a timeout, and may not. This is long enough for any snapshot.
constexpr std::chrono::minutes kTimeoutSlack(10);
constexpr seconds kKillTime(5);

// Takes output up to the command's end, the deadline or a cancellation; with `one_page`, only until
// the excerpt has a page. Gives the latest that is known of the command.
StatusOr<Report> Collect(CommandHandle& handle, Excerpt& output, Deadline deadline,
                         const std::stop_token& cancelled, bool one_page = false) {
  const Alarm alarm(deadline, cancelled, [&] { handle.Cancel(); });
  while (!one_page || !output.page_is_full()) {
    const StatusOr<std::optional<v1::CommandUpdate>> next = handle.Next();
    if (absl::IsCancelled(next.status())) break;
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, next);
    if (!update) break;
    if (update->has_ended()) return update->ended();
    if (update->has_gap()) output.Skip(update->gap().size_bytes());
    if (update->has_output()) output.Add(update->output().data());
  }
  return handle.started();
}

// The line that ends a result.
std::string StatusLine(const Sandbox::Session& session, const Report& report) {
  const v1::Command& command = report.command();
  if (command.state() != v1::Command::ENDED) {
    return Cat("[command ", command.id(), " is running; call output to follow it, or kill]");
  }
  const v1::Exit& exit = command.exit();
  return Cat(
      "[exit status ", exit.status(), exit.detail().empty() ? "" : ": " + Printable(exit.detail()),
      exit.cause() == v1::Exit::TIMED_OUT ? "; give a longer timeout, or set background" : "",
      report.has_step() ? "; " + StepRef(session, report.step()) : "", "]");
}

std::string HowToRead(const Sandbox::Session& session, const v1::Command& command) {
  return Cat("call output with session ", session.name, ", command_id ", command.id(), " and");
}

StatusOr<v1::Step> SendSignal(const ToolCall& call, const Sandbox::Session& session,
                              const std::string& command_id, int signal, const char* tool) {
  v1::SignalCommandRequest request;
  request.set_session(session.id);
  request.set_command_id(command_id);
  request.set_signal(signal);
  call.sandbox.defaults().Label(request, tool);
  ASSIGN_OR_RETURN(const v1::SignalCommandResponse response, call.client.SignalCommand(request));
  return response.step();
}

StatusOr<Report> AwaitEnd(const Client& client, const Sandbox::Session& session,
                          const std::string& command_id) {
  v1::AttachRequest request;
  request.set_session(session.id);
  request.set_command_id(command_id);
  ASSIGN_OR_RETURN(CommandHandle handle, client.Attach(request));
  Excerpt unwanted(0);
  return Collect(handle, unwanted, After(kKillTime), {});
}

// A shell keeps the user that it was started as, so each user has its own.
std::string ShellName(const CommandDefaults& defaults) {
  return defaults.user.empty() ? "mcp" : Cat("mcp.", Hex(defaults.user.substr(0, 24)));
}

StatusOr<ToolResult> RunInBackground(const ToolCall& call, Sandbox::Session& session,
                                     v1::ExecRequest request) {
  const CancellableMutex::Lock lock = session.spare_shells.Acquire(kNoDeadline, call.cancelled);
  if (!lock) return absl::CancelledError("cancelled");
  v1::ListCommandsRequest list;
  list.set_session(session.id);
  ASSIGN_OR_RETURN(const std::vector<v1::Command> commands, call.client.ListCommands(list));
  const auto has_the_shell = [&](const v1::Command& command) {
    return command.state() == v1::Command::RUNNING && command.shell() == request.spec().shell();
  };
  int number = 0;
  do {
    request.mutable_spec()->set_shell(Cat(ShellName(call.sandbox.defaults()), "-", ++number));
  } while (std::ranges::any_of(commands, has_the_shell));

  request.set_detach(true);
  ASSIGN_OR_RETURN(const CommandHandle handle, call.client.Exec(std::move(request)));
  const v1::Command& command = handle.started().command();
  if (call.cancelled.stop_requested()) {
    RETURN_IF_ERROR(SendSignal(call, session, command.id(), SIGKILL, "run").status());
  }
  const bool ended = command.state() == v1::Command::ENDED;
  return ToolResult{Cat(ended ? Cat("[command ", command.id(), " has ended; call output]\n") : "",
                        StatusLine(session, handle.started())),
                    command.exit().status() != 0};
}

StatusOr<ToolResult> RunInForeground(const ToolCall& call, Sandbox::Session& session,
                                     v1::ExecRequest request) {
  const Duration timeout = FromProto(request.spec().timeout());
  const CancellableMutex::Lock lock = session.shell.Acquire(After(timeout), call.cancelled);
  if (!lock)
    return Error(v1::SHELL_BUSY, "nothing was run: an earlier command still has the shell");
  request.mutable_spec()->set_shell(ShellName(call.sandbox.defaults()));
  ASSIGN_OR_RETURN(CommandHandle handle, call.client.Exec(std::move(request)));
  Excerpt output(call.budget);
  ASSIGN_OR_RETURN(const Report report,
                   Collect(handle, output, After(timeout + kTimeoutSlack), call.cancelled));
  const v1::Command& command = report.command();
  const bool ended = command.state() == v1::Command::ENDED;
  if (!ended && call.cancelled.stop_requested()) {
    RETURN_IF_ERROR(SendSignal(call, session, command.id(), SIGKILL, "run").status());
    // So that the next command finds the shell free.
    RETURN_IF_ERROR(AwaitEnd(call.client, session, command.id()).status());
  }
  return ToolResult{Cat(output.HeadAndTail(HowToRead(session, command)),
                        AdviseOnBlocked(report.step().network()), StatusLine(session, report)),
                    !ended || command.exit().status() != 0};
}

StatusOr<ToolResult> RunCommand(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  const CommandDefaults& defaults = call.sandbox.defaults();
  v1::ExecRequest request;
  request.set_session(session->id);
  defaults.Label(request, "run");
  v1::CommandSpec& spec = *request.mutable_spec();
  defaults.Apply(spec);
  spec.add_argv(call.Text("command"));
  spec.set_directory(defaults.Locate(call.Text("cwd")).path());
  const bool background = call.Flag("background");
  *spec.mutable_timeout() = ToProto(
      seconds(call.Number("timeout_seconds").value_or(background ? 0 : kDefaultTimeoutSeconds)));
  return (background ? RunInBackground : RunInForeground)(call, *session, std::move(request));
}

StatusOr<ToolResult> ShowOutput(const ToolCall& call) {
  const seconds wait(call.Number("wait_seconds").value_or(0));
  const std::optional<uint64_t> offset = call.Number("offset");
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session,
                   // To wait is to wake the session.
                   wait.count() > 0 ? call.sandbox.Use(call.Text("session"))
                                    : call.sandbox.Find(call.Text("session")));
  v1::AttachRequest request;
  request.set_session(session->id);
  request.set_command_id(call.Text("command_id"));
  request.set_output_offset(offset.value_or(0));
  request.set_no_wait(wait.count() == 0);
  ASSIGN_OR_RETURN(CommandHandle handle, call.client.Attach(request));
  Excerpt output(call.budget, request.output_offset());
  ASSIGN_OR_RETURN(const Report report,
                   Collect(handle, output, request.no_wait() ? kNoDeadline : After(wait),
                           call.cancelled, /*one_page=*/offset.has_value()));
  const std::string how = HowToRead(*session, report.command());
  std::string text = offset ? output.Page(how) : output.HeadAndTail(how);
  if (report.command().state() != v1::Command::ENDED && !(offset && output.page_is_full())) {
    text += Cat("[what it prints next will be at offset ", output.end(), "]\n");
  }
  return ToolResult{text + StatusLine(*session, report)};
}

StatusOr<ToolResult> KillCommand(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  const std::string id = call.Text("command_id");
  const int signal = call.Flag("force") ? SIGKILL : SIGTERM;
  RETURN_IF_ERROR(SendSignal(call, *session, id, signal, "kill").status());
  ASSIGN_OR_RETURN(const Report report, AwaitEnd(call.client, *session, id));
  if (report.command().state() == v1::Command::ENDED)
    return ToolResult{StatusLine(*session, report)};
  return ToolResult{Cat("Command ", id, " was signalled, and is still running. ",
                        signal == SIGKILL ? "Rewind to be rid of it." : "Call kill with force."),
                    /*is_error=*/true};
}

}  // namespace

void AddCommandTools(Tools& tools) {
  const Parameter command_id{"command_id", Parameter::kText, "As run or history gave it.", true};
  tools.push_back(
      {.name = "run",
       .title = "Run a command",
       .description =
           "Runs a shell command in the session, with bash if it has that, else sh, and with no "
           "input. Gives standard output and standard error together, then the exit status. Of "
           "long output it gives the start and the end; output gives the rest. Commands take turns "
           "in one shell, which keeps variables, functions and options, even after a failure under "
           "set -e or a timeout, but not the "
           "directory. For servers and long jobs, set background.",
       .parameters =
           {{"command", Parameter::kText, "The command line, or a script.", true},
            {"cwd", Parameter::kText, "The directory in which to run it."},
            {"timeout_seconds", Parameter::kNumber,
             Cat("After this it is killed, with all that it started. Default: ",
                 kDefaultTimeoutSeconds, ", or none in the background."),
             false, 1, kMaxTimeoutSeconds},
            {"background", Parameter::kFlag,
             "Starts it in a separate shell, and gives its id at once, for output and kill."},
            SessionParameter()},
       .hints = {.destructive = true, .open_world = true},
       .run = RunCommand});
  tools.push_back(
      {.name = "output",
       .title = "Read a command's output",
       .description =
           "Gives what a command has printed, and whether it has ended. Use it to follow "
           "a background command, or for the part that run left out.",
       .parameters = {command_id,
                      {"offset", Parameter::kNumber,
                       "Gives a page from this byte on. Default: the start and the end."},
                      {"wait_seconds", Parameter::kNumber,
                       "Waits up to this long for the command to end. Default: 0.", false, 0,
                       kMaxTimeoutSeconds},
                      SessionParameter()},
       .hints = kOnlyReads,
       .run = ShowOutput});
  tools.push_back(
      {.name = "kill",
       .title = "End a command",
       .description = "Sends SIGTERM to a running command, and waits a moment for its end.",
       .parameters = {command_id,
                      {"force", Parameter::kFlag, "Sends SIGKILL, to all that it started."},
                      SessionParameter()},
       .hints = {.destructive = true},
       .run = KillCommand});
}

}  // namespace snapvm::cli::mcp
