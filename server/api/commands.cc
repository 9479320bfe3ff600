#include "server/api/commands.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "proto/times.h"
#include "server/api/session_call.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/machine/command.h"
#include "server/machine/command_requests.h"
#include "server/records/paging.h"
#include "server/records/session_change.h"
#include "server/session/guest_slot.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

constexpr size_t kCommandIdBytes = 6;

// More than Printable keeps, so that it marks a line that was cut.
constexpr size_t kMaxLineBytes = 5 * kKiB;

// Past this, a page with specs takes no more. One spec alone fits into a message.
constexpr size_t kMaxSpecPageBytes = 3 * kMiB;

// The client at the other end of a stream of updates.
struct Subscriber {
  const StreamWriter<v1::CommandUpdate>& send;
  const vmm::Cancelled& cancelled;
};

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

StatusOr<v1::CommandUpdate::Report> ReportOn(const Session& session, const Command& command) {
  v1::CommandUpdate::Report report;
  const v1::Command& info = *report.mutable_command() = command.Describe();
  const records::Command record = command.GetState().record;
  if (record.session_id() != session.id() || info.detached()) return report;
  ASSIGN_OR_RETURN(v1::Step step, session.record().GetStep(record.step()));
  // After a rewind, a command may run on when its step is long over.
  const bool ended_together =
      info.has_end_time() && Between(info.end_time(), step.end_time()) >= Duration::zero();
  if (step.state() == v1::Step::RUNNING || ended_together) *report.mutable_step() = std::move(step);
  return report;
}

Status Stream(const Session& session, const Command& command, Command::Reader& reader, bool wait,
              const Subscriber& client) {
  v1::CommandUpdate update;
  ASSIGN_OR_RETURN(*update.mutable_started(), ReportOn(session, command));
  RETURN_IF_ERROR(client.send(update));
  // Asked first, so that the end is never sent before the last of the output.
  const bool ended = wait || !command.running();
  RETURN_IF_ERROR(reader.Read(client.send, wait, client.cancelled));
  if (!ended) return OkStatus();
  ASSIGN_OR_RETURN(*update.mutable_ended(), ReportOn(session, command));
  return client.send(update);
}

// For the caller who started `command` as `step`, or who is retrying that call.
Status Answer(const Session& session, const Command& command, uint64_t step,
              std::optional<Command::Reader>& reader, const Subscriber& client) {
  RETURN_IF_ERROR(command.AwaitStart(client.cancelled));
  if (reader) {
    ASSIGN_OR_RETURN(const v1::Step so_far, session.record().GetStep(step));
    RETURN_IF_ERROR(OutcomeOf(so_far));
    return Stream(session, command, *reader, /*wait=*/true, client);
  }
  v1::CommandUpdate update;
  const auto gone = [&] { return client.cancelled() || !command.stall().ok(); };
  const StatusOr<v1::Step> ended = session.record().AwaitStep(step, gone);
  if (!ended.ok()) return command.stall().ok() ? ended.status() : command.stall();
  *update.mutable_started()->mutable_step() = *ended;
  *update.mutable_started()->mutable_command() = command.Describe();
  return client.send(update);
}

Status CheckOffset(const Command& command, uint64_t offset) {
  const uint64_t printed = command.Describe().output_bytes();
  // A client may have seen a little more than the snapshot from which a command goes on.
  if (offset <= printed || command.running()) return OkStatus();
  return absl::OutOfRangeError(Cat("command ", command.id(), " has printed only ", printed,
                                   " bytes, so there is no offset ", offset));
}

// The session's own variables win over the policy's.
v1::CommandSpec WithVariables(const v1::CommandSpec& given, const std::vector<std::string>& more) {
  v1::CommandSpec spec = given;
  spec.mutable_session_environment()->Assign(more.begin(), more.end());
  spec.mutable_session_environment()->MergeFrom(given.session_environment());
  return spec;
}

// A work tree that is not there, yet or any longer, must not stop commands from starting. A shell
// keeps a directory of its own.
void StartInWorkTree(const Session& session, Guest& guest, const vmm::Cancelled& cancelled,
                     v1::CommandSpec& spec) {
  if (!spec.directory().empty() || !spec.shell().empty()) return;
  const std::string work_tree = session.Describe().settings().work_tree();
  if (work_tree.empty() || !guest.disk_stall().ok()) return;
  agent::Request request;
  // With the dot, only a directory that the user may enter is found.
  request.mutable_stat()->mutable_file()->set_path(work_tree + "/.");
  request.mutable_stat()->mutable_file()->set_user(spec.user());
  if (guest.Call(request, After(kMaxWait), cancelled).ok()) spec.set_directory(work_tree);
}

StatusOr<records::Command> NewCommand(Database& db, const v1::ExecRequest& exec,
                                      const v1::CommandSpec& spec) {
  records::Command record;
  ASSIGN_OR_RETURN(*record.mutable_spec(),
                   snapshot::WriteBlob(db.volumes(), spec.SerializeAsString()));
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

Status Retry(const CommandLookup& lookup, Session& session, const v1::ExecRequest& exec,
             uint64_t number, const Subscriber& client) {
  ASSIGN_OR_RETURN(const v1::Step step, session.record().GetStep(number));
  RETURN_IF_ERROR(OutcomeOf(step));
  std::shared_ptr<Command> command;
  if (step.state() == v1::Step::RUNNING) {
    ASSIGN_OR_RETURN(command, lookup.FindLive(session, step.command_id()));
  } else if (exec.detach()) {
    ASSIGN_OR_RETURN(command, lookup.Find(session, step.command_id()));
  } else {
    ASSIGN_OR_RETURN(command, lookup.FindOfEndedStep(session, number));
  }

  std::optional<Command::Reader> reader;
  if (!exec.detach()) reader.emplace(command, exec.output_offset());
  return Answer(session, *command, number, reader, client);
}

}  // namespace

Status CommandApi::Exec(const Caller& caller, const v1::ExecRequest& exec,
                        const StreamWriter<v1::CommandUpdate>& write, const ClientCall& call) {
  const Subscriber client{write, call.cancelled};
  v1::ExecRequest same_in_a_retry = exec;
  same_in_a_retry.clear_output_offset();
  ASSIGN_OR_RETURN(SessionCall on,
                   SessionCall::Open(requests_, sessions_, caller, same_in_a_retry));
  Session& session = *on.session;
  if (on.retry()) {
    on.request.Release();
    return Retry(lookup_, session, exec, on.request.earlier()->step(), client);
  }

  RETURN_IF_ERROR(CheckCommand(exec.spec()));
  RETURN_IF_ERROR(CheckLabels(exec.labels()));
  RETURN_IF_ERROR(CheckSize("the tool's name", exec.tool().size(), 128));
  const std::string line = CommandLine(exec.spec());
  // An approver is asked about these too.
  v1::ExecRequest whole = std::move(same_in_a_retry);
  *whole.mutable_spec()->mutable_session_environment() =
      session.Describe().settings().environment();
  RETURN_IF_ERROR(session.policy().AdmitCommand(on.request, whole, line, client.cancelled));
  // It needs that thread whenever it prints.
  ASSIGN_OR_RETURN(Lease share, thread_shares_.Take(session.record().tenant(), 1));
  ASSIGN_OR_RETURN(const auto grants, session.policy().GrantsFor(exec.tool()));
  v1::CommandSpec spec = WithVariables(whole.spec(), grants.environment);

  ASSIGN_OR_RETURN(GuestHandle handle, session.lifecycle().Wake());
  if (spec.has_terminal() && !spec.shell().empty() && handle.guest->agent_version() < 2) {
    return Error(
        v1::INVALID_REQUEST,
        "the guest's agent is too old to give a shell a terminal; resume the session with --cold");
  }
  StartInWorkTree(session, *handle.guest, client.cancelled, spec);
  ASSIGN_OR_RETURN(Lease place, handle.guest->commands().Reserve());
  storage::Guard guard = db_.store().TakeGuard();
  ASSIGN_OR_RETURN(records::Command record, NewCommand(db_, exec, spec));
  record.mutable_info()->set_trusts_authority(grants.authority);
  const StepIntent intent{v1::Step::EXEC,     line,       exec.labels(), on.request,
                          record.info().id(), exec.tool()};
  ASSIGN_OR_RETURN(const v1::Step step, session.steps().Begin(handle, intent, &record));
  guard = nullptr;

  const auto command =
      std::make_shared<Command>(db_.volumes(), output_cap_bytes_, record, /*started=*/false);
  std::optional<Command::Reader> reader;
  if (!exec.detach()) reader.emplace(command, 0);
  RETURN_IF_ERROR(handle.guest->commands().Add(command));
  place.Release();
  session.policy().CommandStarts(*handle.guest, *command);
  session.followers().Start(
      handle.guest, command,
      RunRequest(record.info(), std::move(spec), tls_.certificate(), handle.guest->agent_version()),
      std::move(share));
  // From here the command itself keeps the session awake, and a retry finds it.
  handle = {};
  on.request.Release();
  return Answer(session, *command, step.number(), reader, client);
}

Status CommandApi::Attach(const Caller& caller, const v1::AttachRequest& attach,
                          const StreamWriter<v1::CommandUpdate>& write, const ClientCall& call) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, attach.session()));
  ASSIGN_OR_RETURN(const std::string id, lookup_.ResolveId(*session, attach.command_id()));
  // To follow a command wakes its session, and can hold the command up.
  if (!attach.no_wait() && lookup_.CheckRunning(*session, id).ok()) {
    RETURN_IF_ERROR(caller.Needing(Need::kUse).CheckNeed(session->Describe()));
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<Command> command,
                   attach.no_wait() ? lookup_.Find(*session, id) : lookup_.FindLive(*session, id));
  RETURN_IF_ERROR(CheckOffset(*command, attach.output_offset()));
  Command::Reader reader(command, attach.output_offset());
  return Stream(*session, *command, reader, !attach.no_wait(), {write, call.cancelled});
}

Status CommandApi::List(const Caller& caller, const v1::ListCommandsRequest& in,
                        v1::ListCommandsResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  ASSIGN_OR_RETURN(const auto commands, session->Commands());
  std::map<std::string, const Command*> by_start;
  for (const auto& command : commands) {
    const v1::Command info = command->Describe();
    by_start[snapshot::KeyPart(Between({}, info.start_time()).count()) + info.id()] = command.get();
  }
  size_t page_bytes = 0;
  for (auto it = by_start.upper_bound(page.after); it != by_start.end(); ++it) {
    v1::Command info = it->second->Describe();
    bool full = static_cast<size_t>(out.commands_size()) == page.size;
    if (in.with_specs() && !full) {
      v1::CommandSpec spec;
      RETURN_IF_ERROR(
          snapshot::ReadBlob(db_.volumes(), it->second->GetState().record.spec(), spec));
      spec.clear_session_environment();
      spec.DiscardUnknownFields();
      page_bytes += info.ByteSizeLong() + spec.ByteSizeLong();
      full = page_bytes > kMaxSpecPageBytes && !out.commands().empty();
      if (!full) *out.add_specs() = std::move(spec);
    }
    if (full) {
      out.set_next_page_token(PageToken(std::prev(it)->first));
      break;
    }
    *out.add_commands() = std::move(info);
  }
  return OkStatus();
}

}  // namespace snapvm::server
