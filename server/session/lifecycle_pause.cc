// Lifecycle: pausing a session, and waking it.

#include <string>
#include <utility>

#include "base/log.h"
#include "proto/times.h"
#include "server/records/session_state.h"
#include "server/session/lifecycle.h"
#include "server/session/lost_commands.h"

namespace snapvm::server {
namespace {

constexpr char kTtlCause[] = "its lifetime ended";

// What a pause for `reason` puts on record. The daemon, which has no name, acts for the owner.
v1::Session::PauseReason ReasonToRecord(v1::Session::PauseReason reason, const Caller& caller,
                                        const v1::Session& session) {
  const bool by_owner = caller.name().empty() || caller.name() == session.owner();
  const bool may_wake =
      session.settings().auto_resume() && session.paused_by().empty() && !session.released();
  return reason == v1::Session::REQUESTED && by_owner && may_wake ? v1::Session::STANDBY : reason;
}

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

// Whether the caller's pause stands against a session's tenant.
bool Overrules(const Caller& caller, const std::string& tenant) {
  return caller.is_admin() && !caller.name().empty() && !tenant.empty();
}

}  // namespace

StatusOr<GuestHandle> Lifecycle::Wake() {
  // The lock's holder may be starting or ending the guest. Wait for it only then.
  std::optional<OperationLock::Held> held;
  while (true) {
    ASSIGN_OR_RETURN(std::optional<GuestHandle> handle, slot_.Acquire());
    if (handle) return *std::move(handle);
    const v1::Session info = record_.Describe();
    if (!held) {
      ASSIGN_OR_RETURN(held, operation_.Lock());
    } else if (info.state() == v1::Session::FAILED) {
      return FailedError(info, info.failure());
    } else if (info.pause_reason() == v1::Session::REQUESTED) {
      return Paused(info);
    } else {
      RETURN_IF_ERROR(StartFromHead(*held, "it was used", Request()));
    }
  }
}

Status Lifecycle::Pause(v1::Session::PauseReason reason, const Request& request) {
  const bool overrules = Overrules(request.caller(), record_.tenant());
  const std::shared_ptr<Guest> present = overrules ? slot_.guest() : nullptr;
  const Lease short_timeouts = present != nullptr ? present->ShortenTimeouts() : Lease();
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  if (const std::shared_ptr<Guest> running = slot_.guest()) {
    const Lease blocked = slot_.BlockNewUsers(held);
    const Lease still_short = overrules ? running->ShortenTimeouts() : Lease();
    Status paused = PauseGuest(held, running, reason, request);
    // A tenant does not get away by crashing its guest.
    if (paused.ok() || !overrules || slot_.guest() != nullptr) return paused;
  }
  if (reason != v1::Session::REQUESTED) return OkStatus();
  // Only its owner can put that on record.
  if (overrules && record_.Describe().paused_by().empty())
    RETURN_IF_ERROR(sharing_.Claim(held, request.caller()));
  return record_.Commit([&](SessionChange& change) {
    v1::Session& info = change.info();
    const bool failed = info.state() == v1::Session::FAILED;
    if (failed && !overrules) return FailedError(info, info.failure());
    const bool takes_effect = overrules && info.paused_by().empty();
    const auto recorded = ReasonToRecord(reason, request.caller(), info);
    if (takes_effect || (!failed && info.pause_reason() != recorded)) {
      change.AddEvent(v1::Event::PAUSED, Explain(reason), CausedBy(request));
      if (!failed) change.SetPauseReason(recorded);
    }
    if (takes_effect) info.set_paused_by(request.caller().name());
    change.RecordRequest(request);
    return OkStatus();
  });
}

Status Lifecycle::PauseAtTtl(const TtlCheck& check) {
  // A guest must not put off its own end, nor the end of the sessions that wait their turn.
  const std::shared_ptr<Guest> present = slot_.guest();
  const Lease short_timeouts = present != nullptr ? present->ShortenTimeouts() : Lease();
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  RETURN_IF_ERROR(check(record_.Describe()));
  if (const std::shared_ptr<Guest> running = slot_.guest()) {
    const Lease blocked = slot_.BlockNewUsers(held);
    const Lease still_short = running->ShortenTimeouts();
    return PauseGuest(held, running, v1::Session::REQUESTED, Request(), check);
  }
  if (record_.Describe().state() != v1::Session::PAUSED) return OkStatus();
  return record_.Commit([&](SessionChange& change) -> Status {
    RETURN_IF_ERROR(check(change.info()));
    const bool held_back = change.info().pause_reason() == v1::Session::REQUESTED;
    change.SetPauseReason(held_back
                              ? v1::Session::REQUESTED
                              : ReasonToRecord(v1::Session::REQUESTED, Caller(), change.info()));
    change.AddEvent(v1::Event::PAUSED, kTtlCause);
    return OkStatus();
  });
}

Status Lifecycle::PauseGuest(const OperationLock::Held& held, const std::shared_ptr<Guest>& guest,
                             v1::Session::PauseReason reason, const Request& request,
                             const TtlCheck& at_ttl) {
  const char* const cause = at_ttl ? kTtlCause : Explain(reason);
  const Lease frozen = guest->FreezeAfterCapture();
  StepQueue::SnapshotOptions options{.cause = v1::Snapshot::PAUSE};
  v1::Session after = record_.Describe();
  if (Overrules(request.caller(), record_.tenant())) after.set_paused_by(request.caller().name());
  options.end_reason = reason == v1::Session::SHUTDOWN ? ShuttingDown() : Paused(after);
  if (reason == v1::Session::OVER_QUOTA) {
    options.end_reason = stored_bytes_.CheckRoom(record_.tenant());
    if (options.end_reason.ok()) return OkStatus();
  }
  options.edit = [&](SessionChange& change, v1::Snapshot& snapshot,
                     const records::CommandTable& commands) -> Status {
    if (at_ttl) RETURN_IF_ERROR(at_ttl(change.info()));
    RETURN_IF_ERROR(change.InterruptSteps("the session was paused", RunningIn(commands)));
    change.SetState(v1::Session::PAUSED);
    change.info().set_paused_by(after.paused_by());
    change.SetPauseReason(ReasonToRecord(reason, request.caller(), change.info()));
    v1::Event event = CausedBy(request);
    event.set_snapshot(snapshot.id());
    change.AddEvent(v1::Event::PAUSED, cause, std::move(event));
    change.RecordRequest(request);
    return OkStatus();
  };
  RETURN_IF_ERROR(queue_.TakeSnapshot(held, guest, options).status());
  Log(LogLevel::kInfo, "session ", record_.name(), ": paused: ", cause);
  return OkStatus();
}

std::optional<Deadline> Lifecycle::IdleSince() const {
  return !slot_.blocked() && MayPauseAsIdle() ? std::optional(slot_.last_use()) : std::nullopt;
}

StatusOr<bool> Lifecycle::PauseForMemory(bool only_if_idle) {
  const std::optional<OperationLock::Held> held = operation_.TryLock(Clock::now());
  if (!held) return false;
  const Lease blocked = slot_.BlockNewUsers(*held);
  const std::shared_ptr<Guest> running = slot_.guest();
  if (running == nullptr || record_.throw_away() || (only_if_idle && !MayPauseAsIdle()))
    return false;
  const Status status = PauseGuest(*held, running, v1::Session::LOW_MEMORY, Request());
  // One that has died or been removed meanwhile has freed its memory too.
  if (slot_.guest() == nullptr) return true;
  return status;
}

bool Lifecycle::MayPauseAsIdle() const {
  return slot_.guest() != nullptr && !slot_.busy() &&
         FromProto(record_.Describe().settings().idle_timeout()) > Duration::zero();
}

}  // namespace snapvm::server
