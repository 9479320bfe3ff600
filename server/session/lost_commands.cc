#include "server/session/lost_commands.h"

#include <utility>

#include "server/machine/command.h"

namespace snapvm::server {

StatusOr<records::CommandTable> CommandsAtHead(Database& db, SessionChange& change) {
  ASSIGN_OR_RETURN(const records::Snapshot head,
                   db.catalog().Get(snapshot::kSnapshots, change.info().head_snapshot()));
  records::CommandTable table;
  RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), head.commands(), table));
  return table;
}

std::set<std::string> RunningIn(const records::CommandTable& table) {
  std::set<std::string> ids;
  for (const records::Command& command : table.commands()) {
    if (command.info().state() == v1::Command::RUNNING) ids.insert(command.info().id());
  }
  return ids;
}

void RecordAsLost(SessionChange& change, records::CommandTable table, std::string_view cause) {
  for (records::Command& record : *table.mutable_commands()) {
    if (record.info().state() != v1::Command::RUNNING) continue;
    SetExit(*record.mutable_info(), LostExit(cause));
    change.PutCommand(record);
  }
}

void RecordLostCommands(Database& db, SessionChange& change, Guest* guest, std::string_view cause) {
  records::CommandTable table;
  if (guest == nullptr) {
    table = CommandsAtHead(db, change).value_or(table);
  } else {
    for (const auto& command : guest->commands().Running()) {
      StatusOr<records::Command> record = command->GetState().Record(db.volumes());
      if (record.ok()) *table.add_commands() = *std::move(record);
    }
  }
  RecordAsLost(change, std::move(table), cause);
}

}  // namespace snapvm::server
