// Session: putting a capture on record, with the steps and commands that end in it.

#include <algorithm>

#include "base/log.h"
#include "proto/times.h"
#include "server/access/thinning.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

using Endings = std::vector<std::shared_ptr<const Ending>>;

// The record of each ending's command, or an empty one.
StatusOr<std::vector<records::Command>> StoreCommands(Context& context, const Endings& endings) {
  std::vector<records::Command> ended(endings.size());
  for (size_t i = 0; i < endings.size(); ++i) {
    if (!endings[i]->last_state) continue;
    ASSIGN_OR_RETURN(ended[i], endings[i]->last_state->Record(context.volumes));
  }
  return ended;
}

// A command counts as running until its end is committed, so some of `marks` end here.
StatusOr<records::CommandTable> StoreTable(Context& context,
                                           const std::vector<Command::Mark>& marks,
                                           const Endings& endings,
                                           const std::vector<records::Command>& ended) {
  records::CommandTable table;
  for (const Command::Mark& mark : marks) {
    const auto found = std::find_if(ended.begin(), ended.end(), [&](const auto& command) {
      return command.info().id() == mark.record.info().id();
    });
    if (found == ended.end()) {
      ASSIGN_OR_RETURN(*table.add_commands(), mark.Record(context.volumes));
    } else if (endings[found - ended.begin()]->listed) {
      *table.add_commands() = *found;
    }
  }
  return table;
}

// Returns the latest of the steps that it ended.
StatusOr<std::optional<uint64_t>> RecordEndings(SessionChange& change, const Endings& endings,
                                                const std::vector<records::Command>& ended,
                                                const std::string& snapshot_id) {
  std::optional<uint64_t> latest;
  for (size_t i = 0; i < endings.size(); ++i) {
    const Ending& ending = *endings[i];
    const v1::Command& command = ended[i].info();
    if (ending.command != nullptr) change.PutCommand(ended[i]);
    if (ending.step && change.IsOpen(*ending.step)) {
      ASSIGN_OR_RETURN(v1::Step step, change.LoadStep(*ending.step));
      step.set_snapshot(snapshot_id);
      if (command.has_exit() && ending.outcome.ok()) step.set_exit_status(command.exit().status());
      if (ending.input) RETURN_IF_ERROR(change.PutPayload(step.number(), *ending.input));
      change.EndStep(step, ending.outcome);
      if (ending.command != nullptr) change.PutStepCommand(step.number(), ended[i]);
      latest = std::max(latest, ending.step);
    } else if (ending.command != nullptr) {
      v1::Event event;
      event.set_command_id(command.id());
      event.set_snapshot(snapshot_id);
      change.AddEvent(v1::Event::COMMAND_ENDED,
                      Cat("status ", command.exit().status(), ": ", command.summary()), event);
    }
  }
  return latest;
}

}  // namespace

StatusOr<PinnedSnapshot> Session::SnapshotPresent() {
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  if (const std::shared_ptr<Guest> running = guest()) {
    RETURN_IF_ERROR(Checkpoint(running, {.cause = v1::Snapshot::PRESENT_STATE}).status());
  }
  return PinSnapshot(context_, Describe().head_snapshot());
}

StatusOr<v1::Snapshot> Session::KeepPresent(const std::string& name, const Request& request) {
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  const std::shared_ptr<Guest> running = guest();
  if (running == nullptr) {
    ASSIGN_OR_RETURN(const PinnedSnapshot head, PinSnapshot(context_, Describe().head_snapshot()));
    if (head.info().session_id() != id_ && !request.caller().is_admin()) {
      return Error(v1::SESSION_PAUSED, Cat("session ", Quoted(name_),
                                           " has no snapshot of its own yet; resume it first"));
    }
    return KeepSnapshot(context_, head, name, request);
  }
  const auto keep = [&](SessionChange& change, v1::Snapshot& snapshot,
                        const records::CommandTable&) {
    snapshot.set_kept(true);
    if (!name.empty()) snapshot.add_names(name);
    change.SetCaller(request.caller());
    request.Record(change.transaction(), Made(snapshot.id()));
    last_use_ = Clock::now();
    return OkStatus();
  };
  return Checkpoint(running, {.cause = v1::Snapshot::REQUEST, .edit = keep});
}

StatusOr<v1::Snapshot> Session::Checkpoint(const std::shared_ptr<Guest>& guest,
                                           const CheckpointOptions& options) {
  // Only what ended before the capture begins is sure to be in it, with its writes synced.
  const Endings endings = PendingEndings();
  ASSIGN_OR_RETURN(Capture capture, guest->TakeCapture(options.patience));
  ASSIGN_OR_RETURN(const std::vector<records::Command> ended, StoreCommands(context_, endings));
  ASSIGN_OR_RETURN(const records::CommandTable table,
                   StoreTable(context_, capture.commands, endings, ended));
  ASSIGN_OR_RETURN(*capture.snapshot.mutable_commands(),
                   snapshot::WriteBlob(context_.volumes, table.SerializeAsString()));

  v1::Snapshot& snapshot = *capture.snapshot.mutable_info();
  v1::SnapshotCost cost = snapshot.cost();
  // Or a tenant could learn whether anybody else has stored a page.
  if (!tenant_.empty()) snapshot.mutable_cost()->set_added_bytes(capture.changed_bytes);
  const auto edit = [&](SessionChange& change) -> Status {
    ASSIGN_OR_RETURN(const std::optional<uint64_t> step,
                     RecordEndings(change, endings, ended, snapshot.id()));
    const bool for_step = step && options.cause == v1::Snapshot::BACKGROUND;
    Claim(change, snapshot, for_step ? v1::Snapshot::STEP : options.cause);
    if (step) snapshot.set_step(*step);
    if (options.edit) RETURN_IF_ERROR(options.edit(change, snapshot, table));
    const bool told = options.cause == v1::Snapshot::PAUSE ||
                      options.cause == v1::Snapshot::REMOVAL ||
                      (options.cause == v1::Snapshot::BACKGROUND && !endings.empty());
    if (!told) {
      v1::Event event;
      event.set_snapshot(snapshot.id());
      change.AddEvent(v1::Event::SNAPSHOT_TAKEN, snapshot.names().empty() ? "" : snapshot.names(0),
                      std::move(event));
    }
    change.PutSnapshot(capture.snapshot);
    return OkStatus();
  };
  const auto publish = [&] { Publish(*guest, endings, ended); };
  RETURN_IF_ERROR(Commit(edit, guest, options.handover, publish));
  *snapshot.mutable_cost()->mutable_durable_time() = *cost.mutable_durable_time() =
      ToProto(Clock::now() - capture.stop_time);
  context_.metrics.CountSnapshot(cost);
  guest->Advance(capture);
  Log(LogLevel::kDebug, "session ", name_, ": snapshot ", snapshot.id(), ": ",
      cost.ShortDebugString());
  return snapshot;
}

Status Session::SettleAll(const std::shared_ptr<Guest>& guest) {
  if (SettingsInForce(context_, Describe()).snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP) {
    return Checkpoint(guest, {.cause = v1::Snapshot::BACKGROUND}).status();
  }
  const Endings endings = PendingEndings();
  const storage::Guard guard = context_.volumes.store().TakeGuard();
  ASSIGN_OR_RETURN(const std::vector<records::Command> ended, StoreCommands(context_, endings));
  const auto edit = [&](SessionChange& change) {
    return RecordEndings(change, endings, ended, "").status();
  };
  return Commit(edit, guest, std::nullopt, [&] {
    uncaptured_ = true;
    Publish(*guest, endings, ended);
  });
}

// Makes `snapshot` this session's, and its latest.
void Session::Claim(SessionChange& change, v1::Snapshot& snapshot,
                    v1::Snapshot::Cause cause) const {
  snapshot.set_cause(cause);
  snapshot.set_session_id(id_);
  snapshot.set_session_name(name_);
  snapshot.set_step(change.info().last_step());
  snapshot.set_image(change.info().image());
  change.SetHead(snapshot);
}

Session::Endings Session::PendingEndings() const {
  const std::lock_guard lock(mutex_);
  return endings_;
}

// Under mutex_.
void Session::Publish(Guest& guest, const Endings& endings,
                      const std::vector<records::Command>& ended) {
  for (size_t i = 0; i < endings.size(); ++i) {
    const Ending& ending = *endings[i];
    std::erase(endings_, endings[i]);
    last_use_ = Clock::now();
    if (ending.command == nullptr) continue;
    ending.command->SetEnded(ended[i]);
    if (!ending.listed) guest.commands().Remove(ending.command->id());
  }
  guest.commands().Trim();
}

}  // namespace snapvm::server
