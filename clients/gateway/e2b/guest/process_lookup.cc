#include "clients/gateway/e2b/guest/process_lookup.h"

#include "base/text.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {

StatusOr<int64_t> SelectedPid(const JsonFields& request) {
  const JsonFields selector = request.Object("process");
  const std::optional<int64_t> pid = selector.Integer("pid", 0, UINT32_MAX);
  RETURN_IF_ERROR(request.status());
  if (selector.Has("tag")) return NotImplemented("tags on processes");
  if (!pid) return absl::InvalidArgumentError("process.pid is missing");
  return *pid;
}

StatusOr<v1::Command> FindRunningProcess(const Sandbox& sandbox, const JsonFields& request) {
  ASSIGN_OR_RETURN(const int64_t pid, SelectedPid(request));
  v1::ListCommandsRequest list;
  list.set_session(sandbox.id());
  ASSIGN_OR_RETURN(const std::vector<v1::Command> commands, sandbox.daemon.ListCommands(list));
  for (const v1::Command& command : commands) {
    if (pid != 0 && command.pid() == pid && command.state() == v1::Command::RUNNING) return command;
  }
  return NoSuchProcess(pid);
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
