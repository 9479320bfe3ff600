#include "clients/gateway/e2b/guest/process_lookup.h"

#include "base/text.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {

StatusOr<v1::Command> FindProcess(const Sandbox& sandbox, const JsonFields& request) {
  const JsonFields selector = request.Object("process");
  const std::optional<int64_t> pid = selector.Integer("pid", 0, UINT32_MAX);
  RETURN_IF_ERROR(request.status());
  if (selector.Has("tag")) return NotImplemented("tags on processes");
  if (!pid) return absl::InvalidArgumentError("process.pid is missing");

  v1::ListCommandsRequest list;
  list.set_session(sandbox.id());
  ASSIGN_OR_RETURN(const std::vector<v1::Command> commands, sandbox.daemon.ListCommands(list));
  // A pid is used again only after its command has ended.
  for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
    if (*pid != 0 && command->pid() == *pid) return *command;
  }
  return NoSuchProcess(*pid);
}

StatusOr<v1::Command> FindRunningProcess(const Sandbox& sandbox, const JsonFields& request) {
  ASSIGN_OR_RETURN(v1::Command command, FindProcess(sandbox, request));
  if (command.state() != v1::Command::RUNNING) return NoSuchProcess(command.pid());
  return command;
}

Status NoSuchProcess(int64_t pid) {
  return Error(v1::COMMAND_NOT_FOUND, Cat("process with pid ", pid, " not found"));
}

v1::TerminalSize TerminalSizeOf(const JsonFields& request) {
  const JsonFields given = request.Object("pty").Object("size");
  v1::TerminalSize size;
  size.set_columns(given.Integer("cols", 0, UINT16_MAX).value_or(0));
  size.set_rows(given.Integer("rows", 0, UINT16_MAX).value_or(0));
  return size;
}

}  // namespace snapvm::gateway::envd
