#include "server/api/commands.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "proto/times.h"
#include "server/session/follower.h"
#include "server/session/policy.h"

namespace snapvm::server {
namespace {

constexpr size_t kCommandIdBytes = 6;

// More than Printable keeps, so that it marks a line that was cut.
constexpr size_t kMaxLineBytes = 5 * kKiB;

// As a shell would read it, or for a named shell as it will.
std::string CommandLine(const v1::CommandSpec& spec) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_./:=,+@%").find(c) != std::string::npos;
  };
  std::string line;
  for (const std::string& word : spec.argv()) {
    if (line.size() > kMaxLineBytes) break;
    if (!line.empty()) line += ' ';
    const std::string start = word.substr(0, kMaxLineBytes);
    const bool bare = !start.empty() && std::all_of(start.begin(), start.end(), plain);
    line += bare || !spec.shell().empty()
                ? start
                : Cat("'", absl::StrReplaceAll(start, {{"'", "'\\''"}}), "'");
  }
  return line;
}

StatusOr<std::shared_ptr<Command>> FindCommand(const Session& session, const std::string& id) {
  ASSIGN_OR_RETURN(const std::vector<std::shared_ptr<Command>> listed, session.Commands());
  for (const auto& command : listed) {
    if (command->id() == id) return command;
  }
  Context& context = session.context();
  ASSIGN_OR_RETURN(std::optional<records::Command> record,
                   context.catalog.Find(snapshot::kCommands, snapshot::Key(session.id(), id)));
  if (!record) {
    return Error(v1::COMMAND_NOT_FOUND, Cat("session ", Quoted(session.name()), " has no command ",
                                            Quoted(id), "; 'snapctl ps' lists them"));
  }
  if (record->info().state() == v1::Command::RUNNING) {
    SetExit(*record->mutable_info(), LostExit("its machine went away"));
    record->mutable_info()->clear_end_time();
  }
  return std::make_shared<Command>(context, *std::move(record), /*started=*/true);
}

// The same, but a command that is still running comes from a running guest.
StatusOr<std::shared_ptr<Command>> FindLiveCommand(Session& session, const std::string& id) {
  ASSIGN_OR_RETURN(std::shared_ptr<Command> command, FindCommand(session, id));
  if (!command->running()) return command;
  ASSIGN_OR_RETURN(const Session::Use use, session.Wake());
  return FindCommand(session, id);
}

StatusOr<v1::CommandUpdate::Report> ReportOn(const Session& session, const Command& command) {
  v1::CommandUpdate::Report report;
  const v1::Command& info = *report.mutable_command() = command.Describe();
  const records::Command record = command.TakeMark().record;
  if (record.session_id() != session.id() || info.detached()) return report;
  ASSIGN_OR_RETURN(v1::Step step, session.GetStep(record.step()));
  // After a rewind, a command may run on when its step is long over.
  const bool ended_together =
      info.has_end_time() && Between(info.end_time(), step.end_time()) >= Duration::zero();
  if (step.state() == v1::Step::RUNNING || ended_together) *report.mutable_step() = std::move(step);
  return report;
}

Status Stream(const Session& session, const Command& command, Command::Reader& reader, bool wait,
              const Watcher& watcher) {
  v1::CommandUpdate update;
  ASSIGN_OR_RETURN(*update.mutable_started(), ReportOn(session, command));
  RETURN_IF_ERROR(watcher.send(update));
  // Asked first, so that the end is never sent before the last of the output.
  const bool ended = wait || !command.running();
  RETURN_IF_ERROR(reader.Read(watcher.send, wait, watcher.cancelled));
  if (!ended) return OkStatus();
  ASSIGN_OR_RETURN(*update.mutable_ended(), ReportOn(session, command));
  return watcher.send(update);
}

// For the caller who started `command` as `step`, or who is retrying that call.
Status Answer(const Session& session, const Command& command, uint64_t step,
              std::optional<Command::Reader>& reader, const Watcher& watcher) {
  RETURN_IF_ERROR(command.AwaitStart(watcher.cancelled));
  if (reader) {
    ASSIGN_OR_RETURN(const v1::Step so_far, session.GetStep(step));
    RETURN_IF_ERROR(OutcomeOf(so_far));
    return Stream(session, command, *reader, /*wait=*/true, watcher);
  }
  v1::CommandUpdate update;
  const auto gone = [&] { return watcher.cancelled() || !command.obstacle().ok(); };
  const StatusOr<v1::Step> ended = session.AwaitStep(step, gone);
  if (!ended.ok()) return command.obstacle().ok() ? ended.status() : command.obstacle();
  *update.mutable_started()->mutable_step() = *ended;
  *update.mutable_started()->mutable_command() = command.Describe();
  return watcher.send(update);
}

Status CheckOffset(const Command& command, uint64_t offset) {
  const uint64_t printed = command.Describe().output_bytes();
  // A client may have seen a little more than the snapshot from which a command goes on.
  if (offset <= printed || command.running()) return OkStatus();
  return absl::OutOfRangeError(Cat("command ", command.id(), " has printed only ", printed,
                                   " bytes, so there is no offset ", offset));
}

Status Retry(Session& session, const v1::ExecRequest& exec, uint64_t number,
             const Watcher& watcher) {
  ASSIGN_OR_RETURN(const v1::Step step, session.GetStep(number));
  RETURN_IF_ERROR(OutcomeOf(step));
  std::shared_ptr<Command> command;
  if (step.state() == v1::Step::RUNNING) {
    ASSIGN_OR_RETURN(command, FindLiveCommand(session, step.command_id()));
  } else if (exec.detach()) {
    ASSIGN_OR_RETURN(command, FindCommand(session, step.command_id()));
  } else {
    Context& context = session.context();
    ASSIGN_OR_RETURN(
        records::Command record,
        context.catalog.Get(snapshot::kStepCommands, snapshot::Key(session.id(), number)));
    command = std::make_shared<Command>(context, std::move(record), /*started=*/true);
  }

  std::optional<Command::Reader> reader;
  if (!exec.detach()) reader.emplace(command, exec.output_offset());
  return Answer(session, *command, number, reader, watcher);
}

// The caller's own variables win over the policy's.
v1::CommandSpec WithVariables(const v1::CommandSpec& given, const std::vector<std::string>& more) {
  v1::CommandSpec spec = given;
  spec.mutable_environment()->Assign(more.begin(), more.end());
  spec.mutable_environment()->MergeFrom(given.environment());
  return spec;
}

StatusOr<records::Command> NewCommand(Context& context, const v1::ExecRequest& exec,
                                      const v1::CommandSpec& spec) {
  records::Command record;
  ASSIGN_OR_RETURN(*record.mutable_spec(),
                   snapshot::WriteBlob(context.volumes, spec.SerializeAsString()));
  v1::Command& info = *record.mutable_info();
  info.set_id(Hex(RandomBytes(kCommandIdBytes)));
  info.set_state(v1::Command::RUNNING);
  info.set_summary(Summarise(CommandLine(spec)));
  info.set_detached(exec.detach());
  info.set_terminal(spec.has_terminal());
  info.set_open_input(spec.open_input() || spec.has_terminal());
  info.set_shell(spec.shell());
  info.set_tool(exec.tool());
  *info.mutable_start_time() = TimestampNow();
  return record;
}

}  // namespace

Status Exec(const std::shared_ptr<Session>& session, const v1::ExecRequest& exec, Request& request,
            const Watcher& watcher) {
  if (request.earlier()) {
    request.Release();
    return Retry(*session, exec, request.earlier()->step(), watcher);
  }
  RETURN_IF_ERROR(CheckCommand(exec.spec()));
  RETURN_IF_ERROR(CheckLabels(exec.labels()));
  RETURN_IF_ERROR(CheckSize("the tool's name", exec.tool().size(), 128));
  const std::string line = CommandLine(exec.spec());
  RETURN_IF_ERROR(session->policy().AdmitCommand(request, exec, line, watcher.cancelled));
  // It needs that thread whenever it prints.
  ASSIGN_OR_RETURN(Lease share, session->context().shares.threads.Take(session->tenant(), 1));
  ASSIGN_OR_RETURN(const auto provisions, session->policy().ProvisionsFor(exec.tool()));
  v1::CommandSpec spec = WithVariables(exec.spec(), provisions.environment);
  ASSIGN_OR_RETURN(Session::Use use, session->Wake());
  ASSIGN_OR_RETURN(Lease room, use.guest->commands().Reserve());
  storage::Guard guard = session->context().volumes.store().TakeGuard();
  ASSIGN_OR_RETURN(records::Command record, NewCommand(session->context(), exec, spec));
  record.mutable_info()->set_trusts_authority(provisions.authority);
  const StepIntent intent{v1::Step::EXEC,     line,       exec.labels(), request,
                          record.info().id(), exec.tool()};
  ASSIGN_OR_RETURN(const v1::Step step, session->BeginStep(use, intent, &record));
  guard = nullptr;

  const auto command = std::make_shared<Command>(session->context(), record, /*started=*/false);
  std::optional<Command::Reader> reader;
  if (!exec.detach()) reader.emplace(command, 0);
  RETURN_IF_ERROR(use.guest->commands().Add(command));
  room.Release();
  session->policy().CommandStarts(*use.guest, *command);
  RunAndFollow(session, use.guest, command, std::move(spec), std::move(share));
  // From here the command itself keeps the session awake.
  use = {};
  request.Release();
  return Answer(*session, *command, step.number(), reader, watcher);
}

Status Attach(const std::shared_ptr<Session>& session, const v1::AttachRequest& attach,
              const Watcher& watcher) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Command> command,
                   attach.no_wait() ? FindCommand(*session, attach.command_id())
                                    : FindLiveCommand(*session, attach.command_id()));
  RETURN_IF_ERROR(CheckOffset(*command, attach.output_offset()));
  Command::Reader reader(command, attach.output_offset());
  return Stream(*session, *command, reader, !attach.no_wait(), watcher);
}

Status CheckRunning(const Session& session, const std::string& command_id) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Command> command, FindCommand(session, command_id));
  if (command->running()) return OkStatus();
  return Error(v1::COMMAND_CLOSED, Cat("command ", command_id, " has ended"));
}

}  // namespace snapvm::server
