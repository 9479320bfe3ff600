#include "server/api/command_lookup.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "proto/times.h"
#include "server/session/guest_slot.h"

namespace snapvm::server {
namespace {

constexpr std::string_view kPidPrefix = "pid:";
constexpr uint64_t kMaxStepsSearchedForPid = 4096;

}  // namespace

StatusOr<std::string> CommandLookup::ResolveId(const Session& session,
                                               const std::string& text) const {
  int32_t pid = 0;
  if (!text.starts_with(kPidPrefix) || !absl::SimpleAtoi(text.substr(kPidPrefix.size()), &pid) ||
      pid <= 0) {
    return text;
  }
  ASSIGN_OR_RETURN(const std::vector<std::shared_ptr<Command>> listed, session.Commands());
  std::optional<v1::Command> latest;
  for (const auto& command : listed) {
    v1::Command info = command->Describe();
    if (info.pid() != pid) continue;
    if (!latest || Between(latest->start_time(), info.start_time()) > Duration::zero()) {
      latest = std::move(info);
    }
  }
  if (latest) return latest->id();

  const uint64_t last = session.Describe().last_step();
  for (uint64_t number = last; number > 0 && last - number < kMaxStepsSearchedForPid; --number) {
    ASSIGN_OR_RETURN(const v1::Step step, session.record().GetStep(number));
    // Pids begin again with another machine.
    if (step.kind() == v1::Step::REWIND || step.kind() == v1::Step::COLD_BOOT) break;
    if (step.kind() != v1::Step::EXEC) continue;
    ASSIGN_OR_RETURN(
        const std::optional<records::Command> record,
        db_.catalog().Find(snapshot::kCommands, snapshot::Key(session.id(), step.command_id())));
    if (record && record->info().pid() == pid) return step.command_id();
  }
  return Error(v1::COMMAND_NOT_FOUND,
               Cat("session ", Quoted(session.name()), " has no recent command with pid ", pid));
}

StatusOr<std::shared_ptr<Command>> CommandLookup::Find(const Session& session,
                                                       const std::string& id) const {
  ASSIGN_OR_RETURN(const std::vector<std::shared_ptr<Command>> listed, session.Commands());
  for (const auto& command : listed) {
    if (command->id() == id) return command;
  }
  ASSIGN_OR_RETURN(std::optional<records::Command> record,
                   db_.catalog().Find(snapshot::kCommands, snapshot::Key(session.id(), id)));
  if (!record) {
    return Error(v1::COMMAND_NOT_FOUND, Cat("session ", Quoted(session.name()), " has no command ",
                                            Quoted(id), "; 'snapctl ps' lists them"));
  }
  if (record->info().state() == v1::Command::RUNNING) {
    SetExit(*record->mutable_info(), LostExit("its machine went away"));
    record->mutable_info()->clear_end_time();
  }
  return std::make_shared<Command>(db_.volumes(), output_cap_bytes_, *std::move(record),
                                   /*started=*/true);
}

StatusOr<std::shared_ptr<Command>> CommandLookup::FindLive(Session& session,
                                                           const std::string& id) const {
  ASSIGN_OR_RETURN(std::shared_ptr<Command> command, Find(session, id));
  if (!command->running()) return command;
  ASSIGN_OR_RETURN(const GuestHandle awake, session.lifecycle().Wake());
  return Find(session, id);
}

StatusOr<std::shared_ptr<Command>> CommandLookup::FindOfEndedStep(const Session& session,
                                                                  uint64_t step) const {
  ASSIGN_OR_RETURN(records::Command record,
                   db_.catalog().Get(snapshot::kStepCommands, snapshot::Key(session.id(), step)));
  return std::make_shared<Command>(db_.volumes(), output_cap_bytes_, std::move(record),
                                   /*started=*/true);
}

Status CommandLookup::CheckRunning(const Session& session, const std::string& command_id) const {
  ASSIGN_OR_RETURN(const std::shared_ptr<Command> command, Find(session, command_id));
  if (command->running()) return OkStatus();
  return Error(v1::COMMAND_CLOSED, Cat("command ", command_id, " has ended"));
}

}  // namespace snapvm::server
