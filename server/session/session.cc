#include "server/session/session.h"

#include <utility>

#include "server/records/snapshots.h"

namespace snapvm::server {

Session::Session(const SessionDeps& deps, records::Session record, std::shared_ptr<Guest> guest)
    : db_(deps.db),
      output_cap_bytes_(deps.launcher.options().output_cap_bytes),
      network_log_([this] { network_.ScheduleCommit(); }),
      record_(deps.db, deps.writer, deps.shutdown, deps.jail, network_log_, std::move(record),
              [this] { return weak_from_this().lock(); }),
      operation_(record_),
      policy_(deps.db.catalog(), deps.ceilings, deps.vault, deps.approvals, deps.shutdown, record_),
      network_(deps.egress, deps.tls, deps.db.volumes(), deps.threads, deps.shutdown, record_,
               policy_, network_log_),
      slot_(record_, network_, std::move(guest),
            {.replaced = [this](const Guest* next) { queue_.Reset(next); },
             .started = [this](const std::shared_ptr<Guest>& next) { OnGuestStarted(next); }}),
      queue_(deps.db, deps.tokens, deps.metrics, record_, operation_, slot_),
      turns_(deps.db, deps.threads, record_, operation_, slot_, queue_),
      sharing_(deps.db, deps.ownership, record_, operation_, policy_),
      lifecycle_(deps.db, deps.launcher, deps.quotas, deps.stored_bytes, deps.shutdown, record_,
                 operation_, slot_, queue_, sharing_),
      removal_(deps.db, deps.shutdown, record_, operation_, network_, slot_, queue_, sharing_),
      steps_(deps.db.volumes(), deps.tokens, record_, policy_, slot_, queue_, sharing_, lifecycle_),
      followers_(deps.threads, deps.launcher.options(), record_, policy_, queue_),
      watchdog_(deps.stored_bytes, deps.threads, deps.launcher.options().hang_timeout, record_,
                operation_, slot_, queue_, lifecycle_, removal_) {}

StatusOr<std::vector<std::shared_ptr<Command>>> Session::Commands() const {
  if (const std::shared_ptr<Guest> running = guest()) return running->commands().All();
  const v1::Session info = Describe();
  ASSIGN_OR_RETURN(const LockedSnapshot head, LockSnapshot(db_, info.head_snapshot()));
  records::CommandTable table;
  RETURN_IF_ERROR(snapshot::ReadBlob(db_.volumes(), head.record.commands(), table));
  std::vector<std::shared_ptr<Command>> commands;
  for (records::Command& record : *table.mutable_commands()) {
    // It goes on in a fork of that snapshot, but never here.
    if (info.state() == v1::Session::REMOVED && record.info().state() == v1::Command::RUNNING)
      continue;
    commands.push_back(std::make_shared<Command>(db_.volumes(), output_cap_bytes_,
                                                 std::move(record), /*started=*/true));
  }
  return commands;
}

void Session::OnGuestStarted(const std::shared_ptr<Guest>& guest) {
  policy_.Adopt(guest);
  turns_.Adopt(guest);
  network_.Open(guest, turns_);
  followers_.Resume(guest);
  watchdog_.Start(guest);
}

}  // namespace snapvm::server
