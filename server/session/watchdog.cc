// Session: what it does by itself. It notices its guest's death, pauses when idle, and takes
// snapshots of background work.

#include <atomic>

#include "base/log.h"
#include "proto/times.h"
#include "server/access/thinning.h"
#include "server/session/follower.h"
#include "server/session/network.h"
#include "server/session/policy.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::milliseconds kTick(250);
constexpr int kPingsPerHangTimeout = 4;

// After a chore has failed, most likely on a full volume.
constexpr std::chrono::seconds kRetryDelay(5);

// Past this much more than its quota, a tenant's sessions do not get to finish what they are doing.
constexpr uint64_t kGraceShare = 8;

// A tenant's disk writes count once a snapshot has them. So that they cannot pile up in scratch
// files instead, a session is saved when it has its share of the quota there, or at least this.
constexpr uint64_t kMinUnsavedBytes = 16 * kMiB;

uint64_t SaveAfterBytes(const StoredBytes::Standing& standing) {
  return std::max(kMinUnsavedBytes, standing.quota_bytes / standing.max_sessions);
}

// A session may write as much again while that snapshot is stored. A throw-away copy takes none,
// and ends at its tenant's quota.
uint64_t MaxUnsavedBytes(const StoredBytes::Standing& standing, bool throw_away) {
  if (throw_away) return standing.quota_bytes;
  return 2 * std::min(SaveAfterBytes(standing), UINT64_MAX / 2);
}

bool HasPassed(const google::protobuf::Duration& setting, Deadline since) {
  const Duration duration = FromProto(setting);
  return duration > Duration::zero() && Clock::now() >= since + duration;
}

}  // namespace

void Session::StartThreads(const std::shared_ptr<Guest>& guest) {
  policy_->Adopt(guest);
  network_->Open(guest);
  for (const auto& command : guest->restored_commands()) {
    FollowAgain(shared_from_this(), guest, command);
  }
  context_.threads.StartWhenPossible("watch",
                                     [self = shared_from_this(), guest] { self->Watch(guest); });
}

void Session::Watch(const std::shared_ptr<Guest>& guest) {
  // Chores wait for the guest, so they run beside this thread, which must notice if it hangs.
  const auto next_chore = std::make_shared<std::atomic<Deadline>>(Clock::now());
  Deadline next_ping = After(context_.hang_timeout / kPingsPerHangTimeout);
  ScratchCharge scratch(context_.stored_bytes, throw_away_ ? tenant_ : "");
  while (true) {
    if (const auto standing = context_.stored_bytes.StandingOf(tenant_); standing.ok()) {
      guest->SetMaxUnsavedBytes(MaxUnsavedBytes(*standing, throw_away_));
    }
    if (const StatusOr<std::string> end = guest->WaitForVm(After(kTick)); end.ok()) {
      if (guest->AwaitEnd(Clock::now()).ok()) Fail(guest, *end);
      return;
    }
    if (removers_ > 0 && guest->CaptureIsStuck()) return Fail(guest, "its VM did not answer");
    if (const Status room = scratch.Update(guest->scratch_bytes()); !room.ok()) {
      return Fail(guest, ToStd(room.message()));
    }
    if (guest->hurried()) continue;
    if (Clock::now() >= next_ping) {
      const Status alive = guest->Ping().status();
      next_ping = After(context_.hang_timeout / kPingsPerHangTimeout);
      if (absl::IsDeadlineExceeded(alive) && guest->disk_obstacle().ok()) {
        return Fail(guest,
                    Cat("the guest did not answer for ", FormatDuration(context_.hang_timeout)));
      }
      if (ReasonOf(alive) == v1::SESSION_FAILED) return Fail(guest, ToStd(alive.message()));
    }
    if (Clock::now() < next_chore->load() || DueChore(*guest) == Chore::kNone) continue;
    *next_chore = kNoDeadline;
    context_.threads.StartWhenPossible("chore", [self = shared_from_this(), guest, next_chore] {
      const Status status = self->DoChore(guest);
      if (!status.ok() && !guest->hurried() && guest->AwaitEnd(Clock::now()).ok()) {
        Log(LogLevel::kError, "session ", self->name_, ": cannot snapshot: ", status.message());
      }
      // No snapshot will come, so its writes go on until they find the volume full, and say so.
      if (ReasonOf(status) == v1::STORE_FULL) guest->Unthrottle();
      *next_chore = status.ok() ? Clock::now() : After(kRetryDelay);
    });
  }
}

std::optional<Deadline> Session::IdleSince() const {
  const std::lock_guard lock(mutex_);
  return !leaving_ && IdleLocked() ? std::optional(last_use_) : std::nullopt;
}

bool Session::IdleLocked() const {
  return guest_ != nullptr && users_ == 0 && guest_->commands().Running().empty() &&
         FromProto(record_.info().settings().idle_timeout()) > Duration::zero();
}

StatusOr<bool> Session::PauseForMemory(bool only_if_idle) {
  const Turn turn(turn_, std::try_to_lock);
  if (!turn) return false;
  const Lease held = HoldOffUsers();
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Guest> running = guest_;
  if (running == nullptr || record_.info().throw_away() || (only_if_idle && !IdleLocked())) {
    return false;
  }
  lock.unlock();
  const Status status = PauseGuest(running, v1::Session::LOW_MEMORY, Request());
  // One that has died or been removed meanwhile has freed its memory too.
  if (guest() == nullptr) return true;
  return status;
}

Session::Chore Session::DueChore(Guest& guest) {
  const StoredBytes::Standing standing =
      context_.stored_bytes.StandingOf(throw_away_ ? "" : tenant_)
          .value_or(StoredBytes::Standing());
  const std::lock_guard lock(mutex_);
  if (&guest != guest_.get()) return Chore::kNone;
  if (users_ > 0 || !guest.commands().Running().empty()) last_use_ = Clock::now();
  if (!endings_.empty()) return Chore::kSettle;
  const v1::SessionSettings settings = SettingsInForce(context_, record_.info());
  if (HasPassed(settings.idle_timeout(), last_use_)) return Chore::kPause;

  Chore chore = Chore::kNone;
  if (settings.snapshot_mode() == v1::SNAPSHOT_MODE_EVERY_STEP &&
      (uncaptured_ || HasPassed(settings.snapshot_interval(), last_snapshot_))) {
    chore = Chore::kSnapshot;
  }
  // If its tenant may be over, its writes wait for the count, which says whether to pause instead.
  if (guest.scratch_bytes() > SaveAfterBytes(standing) &&
      !(standing.over() && standing.count_due)) {
    chore = Chore::kSaveDisk;
  }
  if (!standing.over() || standing.count_due) return chore;
  const bool far_over =
      standing.used_bytes - standing.quota_bytes > standing.quota_bytes / kGraceShare;
  return far_over || chore != Chore::kNone ? Chore::kPauseForQuota : chore;
}

Status Session::DoChore(const std::shared_ptr<Guest>& guest) {
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  // Held from before the look, so that nobody starts to use a session that was found idle.
  Lease held = HoldOffUsers();
  const Chore chore = DueChore(*guest);
  if (chore == Chore::kPause) return PauseGuest(guest, v1::Session::IDLE, Request());
  if (chore == Chore::kPauseForQuota) {
    const Lease hurry = guest->Hurry();
    return PauseGuest(guest, v1::Session::OVER_QUOTA, Request());
  }
  held.Release();
  if (chore == Chore::kSettle) return SettleAll(guest);
  if (chore == Chore::kSaveDisk) {
    return Checkpoint(guest, {.cause = v1::Snapshot::BACKGROUND}).status();
  }
  if (chore == Chore::kNone) return OkStatus();

  // A guest with no processes changes nothing worth keeping, but the work of its last one is.
  ASSIGN_OR_RETURN(const bool working, guest->Ping());
  std::unique_lock lock(mutex_);
  if (working || !quiet_ || uncaptured_) {
    lock.unlock();
    RETURN_IF_ERROR(Checkpoint(guest, {.cause = v1::Snapshot::BACKGROUND}).status());
    lock.lock();
  }
  quiet_ = !working;
  last_snapshot_ = Clock::now();
  return OkStatus();
}

}  // namespace snapvm::server
