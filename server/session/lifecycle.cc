// Session: gaining, losing and replacing its guest.

#include "base/log.h"
#include "base/thread.h"
#include "server/machine/launcher.h"
#include "server/records/session_index.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

// With the commands' own, this leaves streams of the channel free for snapshots.
constexpr size_t kMaxUsers = 512;

const char* Explain(v1::Session::PauseReason reason) {
  switch (reason) {
    case v1::Session::IDLE:
      return "it was idle";
    case v1::Session::SHUTDOWN:
      return "the daemon was shut down";
    case v1::Session::LOW_MEMORY:
      return "the host was short of memory";
    case v1::Session::OVER_QUOTA:
      return "its token had stored more than its quota";
    default:
      return "it was asked to pause";
  }
}

Status Paused(const std::string& name) {
  return Error(v1::SESSION_PAUSED,
               Cat("session ", Quoted(name), " is paused; to go on, run: snapctl resume ", name));
}

// What a caller who would use it is told.
Status Paused(const v1::Session& session) {
  if (session.paused_by().empty()) return Paused(session.name());
  return Error(v1::SESSION_PAUSED,
               Cat("session ", Quoted(session.name()), " was paused by the admin ",
                   Quoted(session.paused_by()), "; to go on, an admin runs: snapctl resume ",
                   session.name()));
}

// Whether the caller's pause holds against a session's tenant.
bool Overrules(const Caller& caller, const std::string& tenant) {
  return caller.is_admin() && !caller.name().empty() && !tenant.empty();
}

Status Failed(const v1::Session& session, std::string_view cause) {
  const std::string& name = session.name();
  if (session.throw_away()) {
    return Error(v1::SESSION_FAILED, Cat("the throw-away copy ", Quoted(name), " has failed (",
                                         cause, "); open another"));
  }
  return Error(v1::SESSION_FAILED,
               Cat("session ", Quoted(name), " has failed (", cause, "); 'snapctl resume ", name,
                   "' goes on from its last snapshot, and with --cold boots its disk"));
}

Status Replaced(const std::string& name, std::string_view how) {
  return Error(v1::STEP_INTERRUPTED, Cat("session ", Quoted(name), " was ", how));
}

v1::Event CausedBy(const Request& request) {
  v1::Event event;
  event.set_caller(request.caller().name());
  return event;
}

uint64_t MemoryOf(const std::shared_ptr<Guest>& guest) {
  return guest != nullptr ? guest->machine().memory_bytes() : 0;
}

}  // namespace

StatusOr<Session::Use> Session::Wake() {
  // Whoever holds the turn may be starting or ending the guest. Wait for it only then.
  Turn turn;
  while (true) {
    std::unique_lock lock(mutex_);
    if (guest_ != nullptr && !leaving_) {
      if (users_ >= kMaxUsers) {
        return Error(v1::NO_CAPACITY, Cat("session ", Quoted(name_), " has ", kMaxUsers,
                                          " calls in progress; wait for some to end"));
      }
      ++users_;
      return Use{guest_, Lease([self = shared_from_this()] {
                   const std::lock_guard done(self->mutex_);
                   --self->users_;
                   self->last_use_ = Clock::now();
                 })};
    }
    const v1::Session info = record_.info();
    lock.unlock();
    if (!turn) {
      ASSIGN_OR_RETURN(turn, TakeTurn());
    } else if (info.state() == v1::Session::FAILED) {
      return Failed(info, info.failure());
    } else if (info.pause_reason() == v1::Session::REQUESTED) {
      return Paused(info);
    } else {
      RETURN_IF_ERROR(StartFromHead("it was used", Request()));
    }
  }
}

Status Session::Pause(v1::Session::PauseReason reason, const Request& request) {
  const bool overrules = Overrules(request.caller(), tenant_);
  const std::shared_ptr<Guest> present = overrules ? guest() : nullptr;
  const Lease hurry = present != nullptr ? present->Hurry() : Lease();
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  if (const std::shared_ptr<Guest> running = guest()) {
    const Lease held = HoldOffUsers();
    const Lease hurry_too = overrules ? running->Hurry() : Lease();
    Status paused = PauseGuest(running, reason, request);
    // A tenant does not get away by crashing its guest.
    if (paused.ok() || !overrules || guest() != nullptr) return paused;
  }
  if (reason != v1::Session::REQUESTED) return OkStatus();
  // Only its owner can put that on record.
  if (overrules && Describe().paused_by().empty()) RETURN_IF_ERROR(OwnInTurn(request.caller()));
  return Commit([&](SessionChange& change) {
    v1::Session& info = change.info();
    const bool failed = info.state() == v1::Session::FAILED;
    if (failed && !overrules) return Failed(info, info.failure());
    const bool takes_hold = overrules && info.paused_by().empty();
    if (takes_hold || (!failed && info.pause_reason() != reason)) {
      change.AddEvent(v1::Event::PAUSED, Explain(reason), CausedBy(request));
    }
    if (takes_hold) info.set_paused_by(request.caller().name());
    if (!failed) info.set_pause_reason(reason);
    change.RecordRequest(request);
    return OkStatus();
  });
}

Status Session::Resume(const Request& request) {
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  if (guest() == nullptr) return StartFromHead("it was asked to resume", request);
  return Commit([&](SessionChange& change) {
    last_use_ = Clock::now();
    change.RecordRequest(request);
    return OkStatus();
  });
}

Status Session::ColdBoot(const StepIntent& intent, bool allow_unsynced) {
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  RETURN_IF_ERROR(CheckMayStart(intent.request.caller()));
  RETURN_IF_ERROR(OwnInTurn(intent.request.caller()));
  const Lease held = HoldOffUsers();
  const std::shared_ptr<Guest> former = guest();
  ASSIGN_OR_RETURN(PinnedSnapshot head, PinSnapshot(context_, Describe().head_snapshot()));
  std::unique_lock lock(mutex_);
  const bool steps_on_disk = head.info().disk_synced() && !uncaptured_;
  lock.unlock();
  ASSIGN_OR_RETURN(const Lease saved, SaveBeforeLeaving(former, Guest::Patience::kBrief));
  ASSIGN_OR_RETURN(head, PinSnapshot(context_, Describe().head_snapshot()));
  // A guest that has hung loses no more than in a crash: nothing of any step that has ended.
  const bool hung = former != nullptr && !former->answered_sync();
  if (!head.info().disk_synced() && !allow_unsynced && !(hung && steps_on_disk)) {
    return Error(
        v1::DISK_NOT_SYNCED,
        Cat("the guest of ", Quoted(name_), " could not sync its disk, so a cold boot may ",
            "lose its latest writes; copy them out with 'snapctl cp', rewind it, or give ",
            "them up with --allow-unsynced"));
  }
  const v1::Machine& machine = head.info().machine();
  ASSIGN_OR_RETURN(Lease room, ReserveGuest(context_, tenant_, head.record, MemoryOf(guest())));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> booted,
                   Guest::Boot(context_, std::move(room), identity(), machine, head.record.disk(),
                               head.record.system()));
  ASSIGN_OR_RETURN(Capture capture, booted->TakeCapture(Guest::Patience::kFull));
  booted->Advance(capture);  // If the commit fails, this guest is dropped.

  const auto edit = [&](SessionChange& change) -> Status {
    constexpr char kCause[] = "the session was booted afresh";
    RETURN_IF_ERROR(change.InterruptSteps(kCause, {}));
    RecordLostCommands(change, former.get(), kCause);
    v1::Snapshot& snapshot = *capture.snapshot.mutable_info();
    change.AddWholeStep(intent, snapshot.id());
    snapshot.set_parent(head.info().id());
    Claim(change, snapshot, v1::Snapshot::STEP);
    change.PutSnapshot(capture.snapshot);
    change.SetState(v1::Session::RUNNING);
    return OkStatus();
  };
  return Commit(edit, nullptr, Handover{booted, Replaced(name_, "booted afresh")});
}

StatusOr<v1::Step> Session::Rewind(const PinnedSnapshot& target, const StepIntent& intent) {
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  RETURN_IF_ERROR(CheckMayStart(intent.request.caller()));
  const Lease held = HoldOffUsers();
  const std::shared_ptr<Guest> former = guest();
  ASSIGN_OR_RETURN(const Lease quota, context_.quotas.Reserve(
                                          intent.request.caller(),
                                          GrowthOf(Describe().machine(), target.info().machine())));
  ASSIGN_OR_RETURN(Lease room, ReserveGuest(context_, tenant_, target.record, MemoryOf(former)));
  // The new VM starts while the old one is saved, but only one of them has processes running.
  auto loading = Async([&]() -> StatusOr<std::shared_ptr<Guest>> {
    ASSIGN_OR_RETURN(auto loaded, Guest::Load(context_, std::move(room), target.record));
    if (former != nullptr) RETURN_IF_ERROR(loaded->WarmUp());
    return loaded;
  });
  ASSIGN_OR_RETURN(const Lease saved, SaveBeforeLeaving(former, Guest::Patience::kFull));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> restored, loading.get());
  RETURN_IF_ERROR(OwnInTurn(intent.request.caller()));
  RETURN_IF_ERROR(restored->GoOnAs(identity()));
  uint64_t number = 0;
  const auto edit = [&](SessionChange& change) -> Status {
    constexpr char kCause[] = "the session was rewound";
    RETURN_IF_ERROR(change.InterruptSteps(kCause, {}));
    RecordLostCommands(change, former.get(), kCause);
    number = change.AddWholeStep(intent, target.info().id()).number();
    change.SetHead(target.info());
    if (target.info().session_id() != id_) Borrow(change.transaction(), id_, target.info().id());
    change.info().set_image(target.info().image());
    change.SetState(v1::Session::RUNNING);
    return OkStatus();
  };
  RETURN_IF_ERROR(Commit(edit, nullptr, Handover{restored, Replaced(name_, "rewound")}));
  return GetStep(number);
}

void Session::Fail(const std::shared_ptr<Guest>& guest, std::string_view cause) {
  const Status reason = Failed(Describe(), cause);
  const auto edit = [&](SessionChange& change) {
    change.SetState(v1::Session::FAILED);
    change.info().set_failure(Printable(cause));
    change.AddEvent(v1::Event::FAILED, cause);
    Log(LogLevel::kWarning, "session ", name_, ": failed: ", cause);
    return OkStatus();
  };
  CommitLoss(guest, cause, edit, reason);
  guest->End(reason);
}

Lease Session::HoldOffUsers() {
  const std::lock_guard lock(mutex_);
  leaving_ = true;
  return Lease([this] {
    const std::lock_guard done(mutex_);
    leaving_ = false;
  });
}

Status Session::PauseGuest(const std::shared_ptr<Guest>& guest, v1::Session::PauseReason reason,
                           const Request& request) {
  const Lease held = guest->HoldAfterCapture();
  CheckpointOptions options{.cause = v1::Snapshot::PAUSE};
  v1::Session after = Describe();
  if (Overrules(request.caller(), tenant_)) after.set_paused_by(request.caller().name());
  options.handover = {nullptr, reason == v1::Session::SHUTDOWN ? ShuttingDown() : Paused(after)};
  if (reason == v1::Session::OVER_QUOTA) {
    options.handover->reason = context_.stored_bytes.CheckRoom(tenant_);
    if (options.handover->reason.ok()) return OkStatus();
  }
  options.edit = [&](SessionChange& change, v1::Snapshot& snapshot,
                     const records::CommandTable& commands) -> Status {
    RETURN_IF_ERROR(change.InterruptSteps("the session was paused", RunningIn(commands)));
    change.SetState(v1::Session::PAUSED);
    change.info().set_pause_reason(reason);
    change.info().set_paused_by(after.paused_by());
    v1::Event event = CausedBy(request);
    event.set_snapshot(snapshot.id());
    change.AddEvent(v1::Event::PAUSED, Explain(reason), std::move(event));
    change.RecordRequest(request);
    return OkStatus();
  };
  RETURN_IF_ERROR(Checkpoint(guest, options).status());
  Log(LogLevel::kInfo, "session ", name_, ": paused: ", Explain(reason));
  return OkStatus();
}

Status Session::CheckMayStart(const Caller& caller) {
  if (context_.stopping) return ShuttingDown();
  RETURN_IF_ERROR(CheckNotPausedAgainst(caller, Describe()));
  return context_.stored_bytes.CheckRoom(tenant_);
}

Status Session::StartFromHead(std::string_view detail, const Request& request) {
  RETURN_IF_ERROR(CheckMayStart(request.caller()));
  const v1::Session info = Describe();
  if (info.state() == v1::Session::REMOVED) return Removed(info);
  RETURN_IF_ERROR(CheckNotThrowAway(info));
  ASSIGN_OR_RETURN(const PinnedSnapshot head, PinSnapshot(context_, info.head_snapshot()));
  ASSIGN_OR_RETURN(Lease room, ReserveGuest(context_, tenant_, head.record));
  ASSIGN_OR_RETURN(const std::shared_ptr<Guest> restored,
                   Guest::Load(context_, std::move(room), head.record));
  // After a host that cannot run it has found that out, and before any of its processes runs.
  RETURN_IF_ERROR(OwnInTurn(request.caller()));
  RETURN_IF_ERROR(restored->GoOnAs(identity()));
  const auto edit = [&](SessionChange& change) -> Status {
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
  RETURN_IF_ERROR(Commit(edit, nullptr, Handover{restored, ShuttingDown()}));
  Log(LogLevel::kInfo, "session ", name_, ": resumed: ", detail);
  return OkStatus();
}

// So that leaving a guest loses no history. It stays as it was saved while the lease is held. One
// that dies meanwhile has no more to save.
StatusOr<Lease> Session::SaveBeforeLeaving(const std::shared_ptr<Guest>& guest,
                                           Guest::Patience patience) {
  if (guest == nullptr) return Lease();
  Lease held = guest->HoldAfterCapture();
  const Status status =
      Checkpoint(guest, {.cause = v1::Snapshot::PRESENT_STATE, .patience = patience}).status();
  const bool dead = !guest->AwaitEnd(Clock::now()).ok() || guest->WaitForVm(Clock::now()).ok();
  if (!dead) RETURN_IF_ERROR(status);
  const std::lock_guard lock(mutex_);
  saved_ = status.ok();
  Lease noted([this] {
    const std::lock_guard done(mutex_);
    saved_ = false;
  });
  return Both(std::move(noted), std::move(held));
}

// Keeps, as far as the store allows, what the running commands have printed: those of `guest`, or
// else of the latest snapshot. If one lives on in a snapshot, that one's table is looked at first.
void Session::RecordLostCommands(SessionChange& change, Guest* guest, std::string_view cause) {
  records::CommandTable table;
  if (guest == nullptr) {
    table = CommandsAt(change.info().head_snapshot()).value_or(table);
  } else {
    for (const auto& command : guest->commands().Running()) {
      StatusOr<records::Command> record = command->TakeMark().Record(context_.volumes);
      if (record.ok()) *table.add_commands() = *std::move(record);
    }
  }
  RecordAsLost(change, std::move(table), cause);
}

void Session::RecordAsLost(SessionChange& change, records::CommandTable table,
                           std::string_view cause) {
  for (records::Command& record : *table.mutable_commands()) {
    if (record.info().state() != v1::Command::RUNNING) continue;
    SetExit(*record.mutable_info(), LostExit(cause));
    change.PutCommand(record);
  }
}

}  // namespace snapvm::server
