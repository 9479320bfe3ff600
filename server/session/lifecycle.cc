#include "server/session/lifecycle.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/thread.h"
#include "server/records/session_index.h"
#include "server/records/session_state.h"
#include "server/session/lost_commands.h"
#include "server/session/turn_steps.h"
#include "server/session/update.h"

namespace snapvm::server {
namespace {

Status Replaced(const std::string& name, std::string_view how) {
  return Error(v1::STEP_INTERRUPTED, Cat("session ", Quoted(name), " was ", how));
}

uint64_t MemoryOf(const std::shared_ptr<Guest>& guest) {
  return guest != nullptr ? guest->machine().memory_bytes() : 0;
}

}  // namespace

Status Lifecycle::Resume(const Request& request) {
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  if (slot_.guest() == nullptr) return StartFromHead(held, "it was asked to resume", request);
  return record_.Commit([&](SessionChange& change) {
    slot_.Touch();
    change.RecordRequest(request);
    return OkStatus();
  });
}

Status Lifecycle::ColdBoot(const StepIntent& intent, bool allow_unsynced) {
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  RETURN_IF_ERROR(CheckMayStart(intent.request.caller()));
  RETURN_IF_ERROR(sharing_.Claim(held, intent.request.caller()));
  const Lease blocked = slot_.BlockNewUsers(held);
  const std::shared_ptr<Guest> former = slot_.guest();
  ASSIGN_OR_RETURN(LockedSnapshot head, LockSnapshot(db_, record_.Describe().head_snapshot()));

  const bool steps_on_disk = head.info().disk_synced() && !queue_.lag().steps_ended;

  ASSIGN_OR_RETURN(const Lease saved, SaveBeforeLeaving(held, former, Guest::SyncTimeout::kShort));
  ASSIGN_OR_RETURN(head, LockSnapshot(db_, record_.Describe().head_snapshot()));
  // A guest that has hung loses no more than in a crash: nothing of any step that has ended.
  const bool hung = former != nullptr && !former->answered_sync();
  if (!head.info().disk_synced() && !allow_unsynced && !(hung && steps_on_disk)) {
    return Error(v1::DISK_NOT_SYNCED,
                 Cat("the guest of ", Quoted(record_.name()),
                     " could not sync its disk, so a cold boot may ",
                     "lose its latest writes; copy them out with 'snapctl cp', rewind it, or give ",
                     "them up with --allow-unsynced"));
  }
  const v1::Session before = record_.Describe();
  const v1::Machine machine = MachineAfterBoot(before);
  *head.record.mutable_info()->mutable_machine() = machine;
  ASSIGN_OR_RETURN(Lease reservation,
                   launcher_.ReserveOne(record_.tenant(), head.record, MemoryOf(slot_.guest())));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> booted,
                   launcher_.Boot(std::move(reservation), identity(), machine, head.record.disk(),
                                  head.record.system()));
  // A cold boot is how a user gets at a broken session, so it outlasts a start command that fails.
  ScratchCharge scratch(stored_bytes_, record_.tenant());
  const Status started =
      booted->RunStartCommand([&] { return scratch.Update(booted->scratch_bytes()); });
  if (ReasonOf(started) != v1::BOOT_FAILED) RETURN_IF_ERROR(started);
  if (!record_.tenant().empty()) booted->CountPagesAlone();
  ASSIGN_OR_RETURN(Capture capture, booted->TakeCapture(Guest::SyncTimeout::kNormal));
  booted->Advance(capture);  // If the commit fails, this guest is dropped.

  const auto edit = [&](SessionChange& change, Guest*) -> Status {
    constexpr char kCause[] = "the session was booted afresh";
    RETURN_IF_ERROR(change.InterruptSteps(kCause, {}));
    RecordLostCommands(db_, change, former.get(), kCause);
    v1::Snapshot& snapshot = *capture.snapshot.mutable_info();
    change.AddWholeStep(intent, snapshot.id());
    snapshot.set_parent(head.info().id());
    AdoptSnapshot(change, snapshot, v1::Snapshot::STEP);
    change.PutSnapshot(capture.snapshot);
    change.SetState(v1::Session::RUNNING);
    change.SetAgent(std::nullopt);
    change.info().clear_turns_held();
    change.info().set_start_failure(Printable(ToStd(started.message())));
    // Unless another size has been asked for meanwhile.
    if (change.info().pending_machine().SerializeAsString() ==
        before.pending_machine().SerializeAsString()) {
      change.info().clear_pending_machine();
    }
    return OkStatus();
  };
  return slot_.Replace({.next = booted, .reason = Replaced(record_.name(), "booted afresh")}, edit);
}

StatusOr<v1::Step> Lifecycle::Rewind(const LockedSnapshot& target, const StepIntent& intent) {
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  RETURN_IF_ERROR(CheckMayStart(intent.request.caller()));
  const Lease blocked = slot_.BlockNewUsers(held);
  const std::shared_ptr<Guest> former = slot_.guest();
  ASSIGN_OR_RETURN(const Lease quota,
                   ReserveSize(intent.request.caller(), target.info().machine()));
  ASSIGN_OR_RETURN(Lease reservation,
                   launcher_.ReserveOne(record_.tenant(), target.record, MemoryOf(former)));
  // The new VM starts while the old one is saved, but only one of them has processes running.
  auto loading = Async([&]() -> StatusOr<std::shared_ptr<Guest>> {
    ASSIGN_OR_RETURN(auto loaded, launcher_.Load(std::move(reservation), target.record));
    if (former != nullptr) RETURN_IF_ERROR(loaded->WarmUp());
    return loaded;
  });
  ASSIGN_OR_RETURN(const Lease saved, SaveBeforeLeaving(held, former, Guest::SyncTimeout::kNormal));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> restored, loading.get());
  RETURN_IF_ERROR(sharing_.Claim(held, intent.request.caller()));
  RETURN_IF_ERROR(restored->ActivateAs(identity()));
  uint64_t number = 0;
  const auto edit = [&](SessionChange& change, Guest*) -> Status {
    constexpr char kCause[] = "the session was rewound";
    RETURN_IF_ERROR(change.InterruptSteps(kCause, {}));
    RecordLostCommands(db_, change, former.get(), kCause);
    number = change.AddWholeStep(intent, target.info().id()).number();
    change.SetHead(target.info());
    if (target.info().session_id() != record_.id())
      AddReference(change.transaction(), record_.id(), target.info().id());
    change.info().set_image(target.info().image());
    change.info().clear_start_failure();
    RETURN_IF_ERROR(HoldRestoredAgent(db_, change, target.record, change.agent()));
    change.SetState(v1::Session::RUNNING);
    return OkStatus();
  };
  RETURN_IF_ERROR(
      slot_.Replace({.next = restored, .reason = Replaced(record_.name(), "rewound")}, edit));
  return record_.GetStep(number);
}

StatusOr<bool> Lifecycle::GrowDisk(uint64_t bytes, const StepIntent& intent,
                                   const SessionRecord::Edit& edit) {
  const StatusOr<GuestHandle> awake = Wake();
  const v1::ErrorReason refusal = ReasonOf(awake.status());
  if (refusal == v1::SESSION_PAUSED || refusal == v1::SESSION_FAILED) return false;
  RETURN_IF_ERROR(awake.status());
  const std::shared_ptr<Guest>& former = awake->guest;
  if (former->agent_version() < 2) return false;
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  if (former != slot_.guest()) return ChangedMeanwhile(record_.name());
  RETURN_IF_ERROR(CheckMayStart(intent.request.caller()));
  v1::Machine machine = former->machine();
  machine.set_disk_bytes(std::max(bytes, machine.disk_bytes()));
  const Lease blocked = slot_.BlockNewUsers(held);
  ASSIGN_OR_RETURN(const Lease saved, SaveBeforeLeaving(held, former, Guest::SyncTimeout::kNormal));
  ASSIGN_OR_RETURN(const LockedSnapshot head,
                   LockSnapshot(db_, record_.Describe().head_snapshot()));
  ASSIGN_OR_RETURN(Lease reservation,
                   launcher_.ReserveOne(record_.tenant(), head.record, MemoryOf(former)));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> grown,
                   launcher_.RestoreLarger(std::move(reservation), identity(), head.record,
                                           machine.disk_bytes()));
  if (!record_.tenant().empty()) grown->CountPagesAlone();
  ASSIGN_OR_RETURN(Capture capture, grown->TakeCapture(Guest::SyncTimeout::kNormal));
  // Nobody follows its commands yet, so the agent still has all that they have printed since.
  *capture.snapshot.mutable_commands() = head.record.commands();
  grown->Advance(capture);

  const auto whole_edit = [&](SessionChange& change, Guest*) -> Status {
    std::set<std::string> running;
    for (const auto& command : grown->restored_commands()) running.insert(command->id());
    RETURN_IF_ERROR(change.InterruptSteps("the session's disk was grown", running));
    v1::Snapshot& snapshot = *capture.snapshot.mutable_info();
    change.AddWholeStep(intent, snapshot.id());
    AdoptSnapshot(change, snapshot, v1::Snapshot::STEP);
    snapshot.set_has_agent(head.info().has_agent());
    snapshot.set_agent_command_id(head.info().agent_command_id());
    change.PutSnapshot(capture.snapshot);
    return edit(change);
  };
  // On this reason clients call again, and so go on following their commands.
  const Status reason =
      Error(v1::DAEMON_UNAVAILABLE, Cat("the disk of ", Quoted(record_.name()), " was grown"));
  RETURN_IF_ERROR(slot_.Replace({.expected = former, .next = grown, .reason = reason}, whole_edit));
  return true;
}

StatusOr<Lease> Lifecycle::ReserveSize(const Caller& caller, const v1::Machine& machine) {
  return quotas_.Reserve(caller, GrowthOf(record_.Describe(), machine));
}

void Lifecycle::Fail(const std::shared_ptr<Guest>& guest, std::string_view cause) {
  const Status reason = FailedError(record_.Describe(), cause);
  const auto edit = [&](SessionChange& change) {
    change.SetState(v1::Session::FAILED);
    change.info().set_failure(Printable(cause));
    change.AddEvent(v1::Event::FAILED, cause);
    Log(LogLevel::kWarning, "session ", record_.name(), ": failed: ", cause);
    return OkStatus();
  };
  RecordGuestLost(guest, cause, edit, reason);
  guest->End(reason);
}

void Lifecycle::Recover() {
  if (record_.Describe().state() != v1::Session::RUNNING) return;
  constexpr char kCause[] = "the daemon died";
  const auto edit = [&](SessionChange& change) {
    change.SetState(v1::Session::PAUSED);
    change.info().set_pause_reason(v1::Session::DAEMON_DIED);
    change.AddEvent(v1::Event::PAUSED, kCause);
    return OkStatus();
  };
  RecordGuestLost(nullptr, kCause, edit, ShuttingDown());
}

v1::Event Lifecycle::CausedBy(const Request& request) {
  v1::Event event;
  event.set_caller(request.caller().name());
  return event;
}

Status Lifecycle::CheckMayStart(const Caller& caller) {
  RETURN_IF_ERROR(shutdown_.Check());
  RETURN_IF_ERROR(CheckNotPausedAgainst(caller, record_.Describe()));
  return stored_bytes_.CheckRoom(record_.tenant());
}

Status Lifecycle::StartFromHead(const OperationLock::Held& held, std::string_view detail,
                                const Request& request) {
  RETURN_IF_ERROR(CheckMayStart(request.caller()));
  const v1::Session info = record_.Describe();
  if (info.state() == v1::Session::REMOVED) return RemovedError(info);
  RETURN_IF_ERROR(CheckNotThrowAway(info));
  ASSIGN_OR_RETURN(const LockedSnapshot head, LockSnapshot(db_, info.head_snapshot()));
  ASSIGN_OR_RETURN(Lease reservation, launcher_.ReserveOne(record_.tenant(), head.record));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> restored,
                   launcher_.Load(std::move(reservation), head.record));
  // After a host that cannot run it has found that out, and before any of its processes runs.
  RETURN_IF_ERROR(sharing_.Claim(held, request.caller()));
  RETURN_IF_ERROR(restored->ActivateAs(identity()));
  const auto edit = [&](SessionChange& change, Guest*) -> Status {
    // There are such steps only if the store could not take the news of their guest's end.
    std::set<std::string> running;
    for (const auto& command : restored->restored_commands()) running.insert(command->id());
    RETURN_IF_ERROR(change.InterruptSteps("its machine went away", running));
    change.SetState(v1::Session::RUNNING);
    v1::Event event = CausedBy(request);
    event.set_snapshot(head.info().id());
    change.AddEvent(v1::Event::RESUMED, detail, std::move(event));
    change.RecordRequest(request);
    return OkStatus();
  };
  RETURN_IF_ERROR(slot_.Replace({.next = restored, .reason = ShuttingDown()}, edit));
  Log(LogLevel::kInfo, "session ", record_.name(), ": resumed: ", detail);
  return OkStatus();
}

// So that leaving a guest loses no history. It stays as it was saved while the lease is held. One
// that dies meanwhile has no more to save.
StatusOr<Lease> Lifecycle::SaveBeforeLeaving(const OperationLock::Held& held,
                                             const std::shared_ptr<Guest>& guest,
                                             Guest::SyncTimeout timeout) {
  if (guest == nullptr) return Lease();
  Lease frozen = guest->FreezeAfterCapture();
  const Status status =
      queue_
          .TakeSnapshot(
              held, guest,
              {.cause = v1::Snapshot::PRESENT_STATE, .timeout = timeout, .ends_turn = true})
          .status();
  const bool dead = !guest->AwaitEnd(Clock::now()).ok() || guest->WaitForVm(Clock::now()).ok();
  if (!dead) RETURN_IF_ERROR(status);
  return Both(status.ok() ? slot_.MarkSaved(held) : Lease(), std::move(frozen));
}

// For a guest that has gone, whether or not the store can take the news.
void Lifecycle::RecordGuestLost(const std::shared_ptr<Guest>& guest, std::string_view cause,
                                const SessionRecord::Edit& edit, const Status& reason) {
  const auto whole_edit = [&](SessionChange& change, Guest*) -> Status {
    // A command that the latest snapshot has goes on from there, and so does its step.
    ASSIGN_OR_RETURN(const records::CommandTable table, CommandsAtHead(db_, change));
    RETURN_IF_ERROR(change.InterruptSteps(cause, RunningIn(table)));
    RecordLostCommands(db_, change, guest.get(), cause);
    return edit(change);
  };
  const Status status = slot_.Replace({.expected = guest, .reason = reason}, whole_edit);
  if (status.ok()) return;
  slot_.ClearUnstored([&](SessionChange& change, Guest* former) -> Status {
    if (former != guest.get() || change.info().state() != v1::Session::RUNNING) return status;
    Log(LogLevel::kError, "session ", record_.name(), ": cannot record that ", cause, ": ",
        status.message());
    return edit(change);
  });
}

}  // namespace snapvm::server
