// Starting, following and listing commands.
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "clients/cpp/transport.h"
#include "clients/gateway/e2b/guest/guest_files.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "clients/gateway/e2b/guest/process_lookup.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxProcessListBytes = 16 * kMiB;

// What E2B gives each command. They are not in the session's settings, which a fork inherits.
std::map<std::string, std::string> SandboxVariables(const Sandbox& sandbox) {
  const std::string label = LabelOf(sandbox.session, kTemplateLabel);
  return {{"E2B_SANDBOX", "true"},
          {"E2B_SANDBOX_ID", sandbox.id()},
          {"E2B_TEMPLATE_ID", label.empty() ? sandbox.session.image() : label}};
}

StatusOr<v1::CommandSpec> SpecOf(const Sandbox& sandbox, const JsonFields& request) {
  const JsonFields process = request.Object("process");
  v1::CommandSpec spec;
  spec.add_argv(process.String("cmd"));
  for (std::string& argument : process.Strings("args")) spec.add_argv(std::move(argument));
  std::map<std::string, std::string> variables = process.StringMap("envs");
  variables.merge(SandboxVariables(sandbox));
  for (const auto& [name, value] : variables) {
    if (name.find('=') != std::string::npos) {
      return absl::InvalidArgumentError(Cat("the variable's name ", Quoted(name), " has a '='"));
    }
    spec.add_environment(Cat(name, "=", value));
  }
  spec.set_directory(process.String("cwd"));
  if (request.Has("pty")) *spec.mutable_terminal() = TerminalSizeOf(request);
  // SDKs that are older than this field count on it.
  spec.set_open_input(request.Bool("stdin").value_or(true));
  RETURN_IF_ERROR(request.status());
  if (request.IsSet("tag")) return NotImplemented("tags on processes");
  return spec;
}

// The guest gives the cause only as text, so the two that have errors of their own are looked for.
Status WhyNotStarted(GuestFiles& files, const v1::CommandSpec& spec, const v1::Exit& exit) {
  if (const Status user = files.User().status(); ReasonOf(user) == v1::USER_NOT_FOUND) return user;
  if (!spec.directory().empty() && IsMissing(files.Stat(spec.directory(), kFollow).status())) {
    return absl::InvalidArgumentError(Cat("cwd ", Quoted(spec.directory()), " does not exist"));
  }
  return absl::InvalidArgumentError(Cat("error starting process: ", exit.detail()));
}

// As Go describes the end of a process.
Json EndEvent(const v1::Exit& exit) {
  const bool exited = exit.signal() == 0;
  std::string status = Cat("exit status ", exit.status());
  if (!exited) {
    const char* known = sigdescr_np(exit.signal());
    std::string name = known != nullptr ? known : Cat("signal ", exit.signal());
    if (absl::ascii_islower(name[1])) name[0] = absl::ascii_tolower(name[0]);
    status = "signal: " + name;
  }
  Json event = {{"exitCode", exited ? exit.status() : -1}, {"exited", exited}, {"status", status}};
  if (exit.status() != 0) {
    const bool is_plain = exit.shortages().empty() &&
                          (exit.cause() == v1::Exit::EXITED || exit.cause() == v1::Exit::SIGNALED);
    event["error"] = is_plain ? status : Cat(status, " (", exit.detail(), ")");
  }
  return event;
}

Status SendOutput(const GuestCall& call, const char* stream, const std::string& data) {
  return call.rpc.Send(
      Cat(R"({"event":{"data":{")", stream, R"(":")", absl::Base64Escape(data), R"("}}})"));
}

// Sends all of a command's output, and returns how it ended.
StatusOr<v1::Exit> RelayOutput(const GuestCall& call, CommandHandle& handle) {
  const v1::Command& command = handle.started().command();
  RETURN_IF_ERROR(call.Send({{"event", {{"start", {{"pid", command.pid()}}}}}}));
  call.KeepAlive(R"({"event":{"keepalive":{}}})");
  const char* out = command.terminal() ? "pty" : "stdout";
  const char* err = command.terminal() ? "pty" : "stderr";
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, handle.Next());
    if (!update) return sdk::ProtocolError("a command did not say 'ended'");
    if (update->has_ended()) return update->ended().command().exit();
    if (update->has_gap()) {
      const char* newline = command.terminal() ? "\r\n" : "\n";
      RETURN_IF_ERROR(SendOutput(call, err,
                                 Cat(newline, "[snapvm: ", update->gap().size_bytes(),
                                     " bytes of output were not kept]", newline)));
    } else {
      const v1::Output& output = update->output();
      RETURN_IF_ERROR(
          SendOutput(call, output.stream() == v1::Output::STDERR ? err : out, output.data()));
    }
  }
}

Status SendEnd(const GuestCall& call, const v1::Exit& exit) {
  if (exit.cause() == v1::Exit::LOST) return Error(v1::STEP_INTERRUPTED, exit.detail());
  return call.rpc.SendLast(Dump({{"event", {{"end", EndEvent(exit)}}}}));
}

// In a function of its own, so that the request is not held for as long as the command runs.
StatusOr<CommandHandle> Launch(const GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  v1::ExecRequest exec;
  exec.set_session(call.sandbox.id());
  v1::CommandSpec& spec = *exec.mutable_spec();
  ASSIGN_OR_RETURN(spec, SpecOf(call.sandbox, JsonFields(body)));
  spec.set_user(call.user);
  if (const auto timeout = call.rpc.timeout()) *spec.mutable_timeout() = ToProto(*timeout);
  GuestFiles files(call.sandbox, call.user);
  if (!spec.directory().empty()) {
    ASSIGN_OR_RETURN(*spec.mutable_directory(), files.Resolve(spec.directory()));
  }
  ASSIGN_OR_RETURN(CommandHandle handle, call.sandbox.daemon.Exec(exec));
  if (handle.started().command().pid() != 0) return handle;
  ASSIGN_OR_RETURN(const CommandResult result, handle.Wait(0));
  return WhyNotStarted(files, spec, result.command.exit());
}

Json ProcessJson(const Sandbox& sandbox, const v1::Command& command, const v1::CommandSpec& spec) {
  Json config = {{"args", Json::array()}, {"envs", Json::object()}};
  for (const std::string& word : spec.argv()) {
    if (config.contains("cmd")) {
      config["args"].push_back(word);
    } else {
      config["cmd"] = word;
    }
  }
  for (const std::string& variable : spec.environment()) {
    const size_t equals = variable.find('=');
    config["envs"][variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  for (const auto& [name, value] : SandboxVariables(sandbox)) {
    if (config["envs"].value(name, "") == value) config["envs"].erase(name);
  }
  if (!spec.directory().empty()) config["cwd"] = spec.directory();
  return {{"pid", command.pid()}, {"config", std::move(config)}};
}

}  // namespace

Status StartProcess(GuestCall& call) {
  ASSIGN_OR_RETURN(CommandHandle handle, Launch(call));
  ASSIGN_OR_RETURN(const v1::Exit exit, RelayOutput(call, handle));
  if (exit.cause() == v1::Exit::TIMED_OUT) return absl::DeadlineExceededError(exit.detail());
  return SendEnd(call, exit);
}

Status ConnectToProcess(GuestCall& call) {
  int64_t pid = 0;
  {
    ASSIGN_OR_RETURN(const Json body, call.Receive());
    ASSIGN_OR_RETURN(pid, SelectedPid(JsonFields(body)));
  }
  v1::AttachRequest attach;
  attach.set_session(call.sandbox.id());
  attach.set_command_id(Cat("pid:", pid));
  StatusOr<CommandHandle> handle = call.sandbox.daemon.Attach(attach);
  if (ReasonOf(handle.status()) == v1::COMMAND_NOT_FOUND) return NoSuchProcess(pid);
  RETURN_IF_ERROR(handle.status());
  ASSIGN_OR_RETURN(const v1::Exit exit, RelayOutput(call, *handle));
  return SendEnd(call, exit);
}

Status ListProcesses(GuestCall& call) {
  RETURN_IF_ERROR(call.Receive().status());
  sdk::Transport& transport = *call.sandbox.daemon.transport();
  v1::ListCommandsRequest request;
  request.set_session(call.sandbox.id());
  request.set_with_specs(true);
  std::string processes;
  do {
    ASSIGN_OR_RETURN(const auto page,
                     transport.Unary<v1::ListCommandsResponse>("CommandService/ListCommands",
                                                               request, transport.Query()));
    if (page.specs_size() != page.commands_size()) {
      return absl::UnimplementedError("the daemon is too old to list commands' arguments");
    }
    for (int i = 0; i < page.commands_size(); ++i) {
      const v1::Command& command = page.commands(i);
      if (command.state() != v1::Command::RUNNING || command.pid() == 0) continue;
      processes += Cat(processes.empty() ? "" : ",",
                       Dump(ProcessJson(call.sandbox, command, page.specs(i))));
      if (processes.size() <= kMaxProcessListBytes) continue;
      return Error(v1::LIMIT_EXCEEDED, Cat("the commands' arguments are past the limit of ",
                                           FormatSize(kMaxProcessListBytes), " in a list"));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return call.rpc.Send(Cat(R"({"processes":[)", processes, "]}"));
}

}  // namespace snapvm::gateway::envd
