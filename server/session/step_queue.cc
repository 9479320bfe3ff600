#include "server/session/step_queue.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "proto/times.h"
#include "server/session/turn_steps.h"

namespace snapvm::server {
namespace {

using Completions = std::vector<std::shared_ptr<const Completion>>;

// The record of each completion's command, or an empty one.
StatusOr<std::vector<records::Command>> StoreCommands(Database& db,
                                                      const Completions& completions) {
  std::vector<records::Command> ended(completions.size());
  for (size_t i = 0; i < completions.size(); ++i) {
    if (!completions[i]->last_state) continue;
    ASSIGN_OR_RETURN(ended[i], completions[i]->last_state->Record(db.volumes()));
  }
  return ended;
}

// A command counts as running until its end is committed, so some of `states` end here.
StatusOr<records::CommandTable> StoreTable(Database& db, const std::vector<Command::State>& states,
                                           const Completions& completions,
                                           const std::vector<records::Command>& ended) {
  records::CommandTable table;
  for (const Command::State& state : states) {
    const auto found = std::find_if(ended.begin(), ended.end(), [&](const auto& command) {
      return command.info().id() == state.record.info().id();
    });
    if (found == ended.end()) {
      ASSIGN_OR_RETURN(*table.add_commands(), state.Record(db.volumes()));
    } else if (completions[found - ended.begin()]->listed) {
      *table.add_commands() = *found;
    }
  }
  return table;
}

bool EndsAgent(const SessionChange& change, const Completions& completions) {
  const std::optional<records::Agent> agent = change.agent();
  return agent && std::ranges::any_of(completions, [&](const auto& each) {
           return each->last_state && each->command->id() == agent->command_id();
         });
}

// A turn outlasts a pause only with a command to go on with.
bool EndsTurn(const SessionChange& change, const StepQueue::SnapshotOptions& options) {
  const bool has_command = !change.agent().value_or(records::Agent()).command_id().empty();
  return options.ends_turn || options.cause == v1::Snapshot::REMOVAL ||
         (options.cause == v1::Snapshot::PAUSE && !has_command);
}

// Returns the latest of the steps that it ended.
StatusOr<std::optional<uint64_t>> RecordCompletions(SessionChange& change,
                                                    const Completions& completions,
                                                    const std::vector<records::Command>& ended,
                                                    const std::string& snapshot_id,
                                                    bool ends_turn) {
  std::optional<uint64_t> latest;
  if (ends_turn || EndsAgent(change, completions)) {
    ASSIGN_OR_RETURN(latest, EndOpenTurn(change, snapshot_id));
  }
  for (size_t i = 0; i < completions.size(); ++i) {
    const Completion& completion = *completions[i];
    const v1::Command& command = ended[i].info();
    if (completion.command != nullptr) change.PutCommand(ended[i]);
    if (completion.step && change.IsOpen(*completion.step)) {
      ASSIGN_OR_RETURN(v1::Step step, change.LoadStep(*completion.step));
      step.set_snapshot(snapshot_id);
      if (command.has_exit() && completion.outcome.ok())
        step.set_exit_status(command.exit().status());
      if (completion.input) RETURN_IF_ERROR(change.PutPayload(step.number(), *completion.input));
      change.EndStep(step, completion.outcome);
      if (completion.command != nullptr) change.PutStepCommand(step.number(), ended[i]);
      latest = std::max(latest, completion.step);
    } else if (completion.command != nullptr) {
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

Status StepQueue::Complete(const std::shared_ptr<Guest>& guest, Completion completion) {
  const auto mine = std::make_shared<const Completion>(std::move(completion));
  {
    const MutexLock lock(mutex_);
    if (guest.get() == guest_) queue_.push_back(mine);
  }
  // While we wait for the lock, its holder's snapshot may take ours along.
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  if (std::ranges::count(Queued(), mine) > 0) return Flush(held, guest);
  if (guest == slot_.guest()) return OkStatus();

  // The guest has gone. Its last snapshot may have had ours.
  bool committed = mine->command != nullptr && !mine->command->running();
  if (mine->command == nullptr && mine->step) {
    ASSIGN_OR_RETURN(const v1::Step step, record_.GetStep(*mine->step));
    committed = step.state() == v1::Step::DONE || step.state() == v1::Step::FAILED;
  }
  return committed ? OkStatus() : guest->AwaitReplacement();
}

Status StepQueue::Flush(const OperationLock::Held& held, const std::shared_ptr<Guest>& guest) {
  if (SettingsFor(record_.Describe()).snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP) {
    return TakeSnapshot(held, guest, {.cause = v1::Snapshot::BACKGROUND}).status();
  }
  const Completions completions = Queued();
  const storage::Guard guard = db_.store().TakeGuard();
  ASSIGN_OR_RETURN(const std::vector<records::Command> ended, StoreCommands(db_, completions));
  const auto edit = [&](SessionChange& change) {
    return RecordCompletions(change, completions, ended, "", /*ends_turn=*/false).status();
  };
  return slot_.Commit(guest, edit,
                      [&] { Publish(*guest, completions, ended, /*captured=*/false); });
}

StatusOr<v1::Snapshot> StepQueue::TakeSnapshot(const OperationLock::Held&,
                                               const std::shared_ptr<Guest>& guest,
                                               const SnapshotOptions& options) {
  // Only what ended before the capture begins is sure to be in it, with its writes synced.
  const Completions completions = Queued();
  if (!record_.tenant().empty()) guest->CountPagesAlone();
  ASSIGN_OR_RETURN(Capture capture, guest->TakeCapture(options.timeout, options.captured));
  ASSIGN_OR_RETURN(const std::vector<records::Command> ended, StoreCommands(db_, completions));
  ASSIGN_OR_RETURN(const records::CommandTable table,
                   StoreTable(db_, capture.commands, completions, ended));
  ASSIGN_OR_RETURN(*capture.snapshot.mutable_commands(),
                   snapshot::WriteBlob(db_.volumes(), table.SerializeAsString()));

  v1::Snapshot& snapshot = *capture.snapshot.mutable_info();
  v1::SnapshotCost cost = snapshot.cost();
  cost.set_added_bytes(capture.added_bytes);
  const auto edit = [&](SessionChange& change) -> Status {
    change.AddCost(snapshot.cost());
    ASSIGN_OR_RETURN(
        std::optional<uint64_t> step,
        RecordCompletions(change, completions, ended, snapshot.id(), EndsTurn(change, options)));
    if (options.whole_step) step = options.whole_step(change, snapshot.id());
    const bool for_step =
        step && (options.cause == v1::Snapshot::BACKGROUND || options.cause == v1::Snapshot::TURN);
    AdoptSnapshot(change, snapshot, for_step ? v1::Snapshot::STEP : options.cause);
    if (step) snapshot.set_step(*step);
    if (options.edit) RETURN_IF_ERROR(options.edit(change, snapshot, table));
    NoteAgentIn(change, table, snapshot);
    const bool told = options.cause == v1::Snapshot::PAUSE || options.cause == v1::Snapshot::TURN ||
                      options.cause == v1::Snapshot::REMOVAL ||
                      (options.cause == v1::Snapshot::BACKGROUND && !completions.empty());
    if (!told) {
      v1::Event event;
      event.set_snapshot(snapshot.id());
      change.AddEvent(v1::Event::SNAPSHOT_TAKEN, snapshot.names().empty() ? "" : snapshot.names(0),
                      std::move(event));
    }
    change.PutSnapshot(capture.snapshot);
    return OkStatus();
  };
  const auto publish = [&] { Publish(*guest, completions, ended, /*captured=*/true); };
  if (options.end_reason.ok()) {
    RETURN_IF_ERROR(slot_.Commit(guest, edit, publish));
  } else {
    RETURN_IF_ERROR(slot_.Replace(
        {.expected = guest, .reason = options.end_reason},
        [&](SessionChange& change, Guest*) { return edit(change); }, publish));
  }
  *snapshot.mutable_cost()->mutable_durable_time() = *cost.mutable_durable_time() =
      ToProto(Clock::now() - capture.stop_time);
  metrics_.CountSnapshot(cost);
  guest->Advance(capture);
  Log(LogLevel::kDebug, "session ", record_.name(), ": snapshot ", snapshot.id(), ": ",
      cost.ShortDebugString());
  return snapshot;
}

Status StepQueue::TakeSnapshotIfChanged(const OperationLock::Held& held,
                                        const std::shared_ptr<Guest>& guest) {
  // A guest with no processes changes nothing worth keeping, but the work of its last one is.
  ASSIGN_OR_RETURN(const bool working, guest->Ping());
  if (const Lag before = lag(); working || !before.quiet || before.steps_ended) {
    RETURN_IF_ERROR(TakeSnapshot(held, guest, {.cause = v1::Snapshot::BACKGROUND}).status());
  }
  const MutexLock lock(mutex_);
  lag_ = {.quiet = !working};
  return OkStatus();
}

StatusOr<LockedSnapshot> StepQueue::SnapshotPresent() {
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  if (const std::shared_ptr<Guest> running = slot_.guest()) {
    RETURN_IF_ERROR(TakeSnapshot(held, running, {.cause = v1::Snapshot::PRESENT_STATE}).status());
  }
  return LockSnapshot(db_, record_.Describe().head_snapshot());
}

StatusOr<v1::Snapshot> StepQueue::KeepPresent(const std::string& name, const Request& request) {
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  const std::shared_ptr<Guest> running = slot_.guest();
  if (running == nullptr) {
    ASSIGN_OR_RETURN(const LockedSnapshot head,
                     LockSnapshot(db_, record_.Describe().head_snapshot()));
    if (head.info().session_id() != record_.id() && !request.caller().is_admin()) {
      return Error(v1::SESSION_PAUSED, Cat("session ", Quoted(record_.name()),
                                           " has no snapshot of its own yet; resume it first"));
    }
    return KeepSnapshot(db_, head, name, request);
  }
  const auto keep = [&](SessionChange& change, v1::Snapshot& snapshot,
                        const records::CommandTable&) {
    snapshot.set_kept(true);
    if (!name.empty()) snapshot.add_names(name);
    change.SetCaller(request.caller());
    request.Record(change.transaction(), Made(snapshot.id()));
    slot_.Touch();
    return OkStatus();
  };
  return TakeSnapshot(held, running, {.cause = v1::Snapshot::REQUEST, .edit = keep});
}

StepQueue::Lag StepQueue::lag() const {
  const MutexLock lock(mutex_);
  return lag_;
}

void StepQueue::Reset(const Guest* next) {
  const MutexLock lock(mutex_);
  guest_ = next;
  queue_.clear();
  lag_ = {};
}

StepQueue::Completions StepQueue::Queued() const {
  const MutexLock lock(mutex_);
  return queue_;
}

// Within the commit. From here on, the commands' readers see their ends.
void StepQueue::Publish(Guest& guest, const Completions& completions,
                        const std::vector<records::Command>& ended, bool captured) {
  const MutexLock lock(mutex_);
  if (captured) {
    lag_ = {};
  } else {
    lag_.steps_ended = true;
  }
  for (size_t i = 0; i < completions.size(); ++i) {
    const Completion& completion = *completions[i];
    std::erase(queue_, completions[i]);
    slot_.Touch();
    if (completion.command == nullptr) continue;
    completion.command->SetEnded(ended[i]);
    if (!completion.listed) guest.commands().Remove(completion.command->id());
  }
  guest.commands().Trim();
}

void AdoptSnapshot(SessionChange& change, v1::Snapshot& snapshot, v1::Snapshot::Cause cause) {
  snapshot.set_cause(cause);
  snapshot.set_session_id(change.info().id());
  snapshot.set_session_name(change.info().name());
  snapshot.set_step(change.info().last_step());
  snapshot.set_image(change.info().image());
  change.SetHead(snapshot);
}

}  // namespace snapvm::server
