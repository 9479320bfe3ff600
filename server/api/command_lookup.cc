#include "server/api/command_lookup.h"

#include <optional>
#include <utility>
#include <vector>

#include "server/session/guest_slot.h"

namespace snapvm::server {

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
