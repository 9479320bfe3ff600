// Session: its end.

#include "base/log.h"
#include "proto/times.h"
#include "server/records/session_index.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

constexpr char kRemovalCause[] = "the session was removed";
constexpr std::chrono::milliseconds kTurnTick(50);
constexpr size_t kMaxFailureBytes = 1000;

// `uncaptured` says why a session that ran has no last snapshot.
Status RecordRemoved(SessionChange& change, const Request& request, const Status& uncaptured) {
  RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), change.info()));
  RETURN_IF_ERROR(change.InterruptSteps(kRemovalCause, {}));
  change.SetState(v1::Session::REMOVED);
  *change.info().mutable_remove_time() = TimestampNow();
  const std::string failure = Printable(ToStd(uncaptured.message()), kMaxFailureBytes);
  change.info().set_last_snapshot_failure(failure);
  change.AddEvent(v1::Event::REMOVED,
                  uncaptured.ok() ? "" : Cat("with no last snapshot: ", failure));
  FileRemoved(change.transaction(), change.info());
  UnfileLive(change.transaction(), change.info());
  change.RecordRequest(request);
  return OkStatus();
}

}  // namespace

Status Session::Remove(const Request& request) {
  if (throw_away_) {
    Discard();
    return OkStatus();
  }
  RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), Describe()));
  if (Describe().released()) return RemoveReleased(request);
  for (bool started_meanwhile = true; started_meanwhile;) {
    const StatusOr<bool> removed = RemoveWithSnapshot(request);
    if (removed.value_or(false)) break;
    // This does not wait for the turn: its holder's next commit fails, or its guest dies under it.
    const auto edit = [&](SessionChange& change) -> Status {
      started_meanwhile = removed.ok() && guest_ != nullptr && !saved_;
      if (started_meanwhile) return absl::AbortedError("it has a guest to save");
      RecordLostCommands(change, guest_.get(), kRemovalCause);
      return RecordRemoved(change, request, removed.status());
    };
    started_meanwhile = false;
    const Status status = Commit(edit, nullptr, Handover{nullptr, Removed(Describe())});
    if (!started_meanwhile) RETURN_IF_ERROR(status);
  }
  const std::string failure = Describe().last_snapshot_failure();
  Log(failure.empty() ? LogLevel::kInfo : LogLevel::kWarning, "session ", name_, ": removed",
      failure.empty() ? "" : ", with no last snapshot: ", failure);
  return OkStatus();
}

StatusOr<bool> Session::RemoveWithSnapshot(const Request& request) {
  ++removers_;
  const Lease counted([this] { --removers_; });
  std::shared_ptr<Guest> running;
  Lease hurry;
  // Whoever has the turn may be waiting for the guest, may replace it, or may have saved it.
  Turn turn(turn_, std::defer_lock);
  for (const Deadline deadline = After(kMaxWait);;) {
    std::unique_lock lock(mutex_);
    if (guest_ == nullptr || saved_) {
      const bool died = running != nullptr && record_.info().state() == v1::Session::FAILED;
      if (died) return absl::UnavailableError(record_.info().failure());
      return false;
    }
    std::shared_ptr<Guest> present = guest_;
    lock.unlock();
    hurry = present->Hurry();
    running = std::move(present);
    if (turn) break;
    if (!turn.try_lock_for(kTurnTick) && Clock::now() >= deadline) {
      return absl::DeadlineExceededError(Cat("it was busy for ", FormatDuration(kMaxWait)));
    }
  }

  const Lease no_users = HoldOffUsers();
  const Lease frozen = running->HoldAfterCapture();
  CheckpointOptions options{.cause = v1::Snapshot::REMOVAL, .patience = Guest::Patience::kBrief};
  options.handover = {nullptr, Removed(Describe())};
  options.edit = [&](SessionChange& change, v1::Snapshot& snapshot,
                     const records::CommandTable& commands) {
    v1::Event event;
    event.set_snapshot(snapshot.id());
    change.AddEvent(v1::Event::SNAPSHOT_TAKEN, "", std::move(event));
    RecordAsLost(change, commands, kRemovalCause);
    return RecordRemoved(change, request, OkStatus());
  };
  const Status status = Checkpoint(running, options).status();
  if (status.ok()) return true;
  // The session's own words on a failure advise a resume.
  const std::string failure = Describe().failure();
  return failure.empty() ? status : absl::UnavailableError(failure);
}

}  // namespace snapvm::server
