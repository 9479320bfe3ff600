#include "server/session/removal.h"

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/machine/guest.h"
#include "server/records/session_change.h"
#include "server/records/session_index.h"
#include "server/records/session_state.h"
#include "server/session/lost_commands.h"

namespace snapvm::server {
namespace {

constexpr char kRemovalCause[] = "the session was removed";
constexpr std::chrono::milliseconds kLockTick(50);
constexpr size_t kMaxFailureBytes = 1000;

// `uncaptured` says why a session that ran has no last snapshot.
Status RecordRemoved(SessionChange& change, const Request& request,
                     const SessionRemoval::Expiry& expiry, const Status& uncaptured) {
  const std::string_view cause = expiry.cause;
  if (expiry.check) RETURN_IF_ERROR(expiry.check(change.info()));
  RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), change.info()));
  RETURN_IF_ERROR(change.InterruptSteps(kRemovalCause, {}));
  change.SetState(v1::Session::REMOVED);
  *change.info().mutable_remove_time() = TimestampNow();
  const std::string failure = Printable(ToStd(uncaptured.message()), kMaxFailureBytes);
  change.info().set_last_snapshot_failure(failure);
  change.AddEvent(v1::Event::REMOVED, uncaptured.ok() ? Cat(cause)
                                                      : Cat(cause, cause.empty() ? "" : ", ",
                                                            "with no last snapshot: ", failure));
  IndexRemoved(change.transaction(), change.info());
  UnindexLive(change.transaction(), change.info());
  change.RecordRequest(request);
  return OkStatus();
}

}  // namespace

Status SessionRemoval::Remove(const Request& request, const Expiry& expiry) {
  if (record_.throw_away()) {
    Discard();
    return OkStatus();
  }
  RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), record_.Describe()));
  if (record_.Describe().released()) return sharing_.RemoveReleased(request);
  while (true) {
    const StatusOr<bool> removed = RemoveWithSnapshot(request, expiry);
    if (removed.value_or(false)) break;
    // This does not wait for the lock: its holder's next commit fails, or its guest dies under it.
    const auto edit = [&](SessionChange& change, Guest* former) {
      RecordLostCommands(db_, change, former, kRemovalCause);
      return RecordRemoved(change, request, expiry, removed.status());
    };
    const Status status = slot_.Replace(
        {.reason = RemovedError(record_.Describe()), .only_if_saved = removed.ok()}, edit);
    if (status == GuestNotSaved()) continue;  // One has started meanwhile.
    RETURN_IF_ERROR(status);
    break;
  }
  const std::string failure = record_.Describe().last_snapshot_failure();
  Log(failure.empty() ? LogLevel::kInfo : LogLevel::kWarning, "session ", record_.name(),
      ": removed", expiry.cause.empty() ? "" : ": ", expiry.cause,
      failure.empty() ? "" : ", with no last snapshot: ", failure);
  return OkStatus();
}

void SessionRemoval::Discard() {
  SNAPVM_CHECK(record_.throw_away());
  network_.CutConnections();
  const std::shared_ptr<Guest> former = slot_.ClearUnstored([](SessionChange& change, Guest*) {
    change.info().set_state(v1::Session::REMOVED);
    return OkStatus();
  });
  if (former != nullptr)
    former->End(shutdown_.is_set() ? ShuttingDown() : RemovedError(record_.Describe()));
}

StatusOr<bool> SessionRemoval::RemoveWithSnapshot(const Request& request, const Expiry& expiry) {
  ++waiting_calls_;
  const Lease counted([this] { --waiting_calls_; });
  std::shared_ptr<Guest> running;
  Lease short_timeouts;
  // The lock's holder may be waiting for the guest, may replace it, or may have saved it.
  std::optional<OperationLock::Held> held;
  for (const Deadline deadline = After(kMaxWait);;) {
    std::shared_ptr<Guest> present = slot_.unsaved_guest();
    if (present == nullptr) {
      const v1::Session info = record_.Describe();
      if (running == nullptr || info.state() != v1::Session::FAILED) return false;
      return absl::UnavailableError(info.failure());
    }
    short_timeouts = present->ShortenTimeouts();
    running = std::move(present);
    if (held) break;
    held = operation_.TryLock(After(kLockTick));
    if (!held && Clock::now() >= deadline) {
      return absl::DeadlineExceededError(Cat("it was busy for ", FormatDuration(kMaxWait)));
    }
  }

  const Lease blocked = slot_.BlockNewUsers(*held);
  const Lease frozen = running->FreezeAfterCapture();
  StepQueue::SnapshotOptions options{.cause = v1::Snapshot::REMOVAL,
                                     .timeout = Guest::SyncTimeout::kShort};
  options.end_reason = RemovedError(record_.Describe());
  options.edit = [&](SessionChange& change, v1::Snapshot& snapshot,
                     const records::CommandTable& commands) {
    v1::Event event;
    event.set_snapshot(snapshot.id());
    change.AddEvent(v1::Event::SNAPSHOT_TAKEN, "", std::move(event));
    RecordAsLost(change, commands, kRemovalCause);
    return RecordRemoved(change, request, expiry, OkStatus());
  };
  const Status status = queue_.TakeSnapshot(*held, running, options).status();
  if (status.ok()) return true;
  // The session's own words on a failure advise a resume.
  const std::string failure = record_.Describe().failure();
  return failure.empty() ? status : absl::UnavailableError(failure);
}

}  // namespace snapvm::server
