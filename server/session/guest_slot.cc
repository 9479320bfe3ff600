#include "server/session/guest_slot.h"

#include "server/records/session_state.h"

namespace snapvm::server {
namespace {

// With the commands' own, this leaves streams of the channel free for snapshots.
constexpr size_t kMaxUsers = 512;

Status ExplainGone(const SessionRecord& record, Guest& guest) {
  RETURN_IF_ERROR(CheckLive(record.Describe()));
  return guest.AwaitReplacement();
}

}  // namespace

std::shared_ptr<Guest> GuestSlot::guest() const {
  const MutexLock lock(mutex_);
  return guest_;
}

StatusOr<std::optional<GuestHandle>> GuestSlot::Acquire() {
  const MutexLock lock(mutex_);
  if (guest_ == nullptr || blocked_) return std::nullopt;
  if (users_ >= kMaxUsers) {
    return Error(v1::NO_CAPACITY, Cat("session ", Quoted(record_.name()), " has ", kMaxUsers,
                                      " calls in progress; wait for some to end"));
  }
  ++users_;
  return GuestHandle{guest_, Lease([this, session = record_.Retain()] {
                       const MutexLock done(mutex_);
                       Touch();
                       --users_;
                     })};
}

Lease GuestSlot::BlockNewUsers(const OperationLock::Held&) {
  const MutexLock lock(mutex_);
  blocked_ = true;
  return Lease([this] {
    const MutexLock done(mutex_);
    blocked_ = false;
  });
}

bool GuestSlot::blocked() const {
  const MutexLock lock(mutex_);
  return blocked_;
}

Lease GuestSlot::MarkSaved(const OperationLock::Held&) {
  const MutexLock lock(mutex_);
  saved_ = true;
  return Lease([this] {
    const MutexLock done(mutex_);
    saved_ = false;
  });
}

std::shared_ptr<Guest> GuestSlot::unsaved_guest() const {
  const MutexLock lock(mutex_);
  return saved_ ? nullptr : guest_;
}

bool GuestSlot::busy() const {
  const MutexLock lock(mutex_);
  return guest_ != nullptr && (users_ > 0 || !guest_->commands().Running().empty());
}

Status GuestSlot::Commit(const std::shared_ptr<Guest>& guest, const SessionRecord::Edit& edit,
                         const std::function<void()>& then) {
  MutexLock lock(mutex_);
  if (guest == guest_) return record_.Commit(edit, {.then = then});
  lock.unlock();
  return ExplainGone(record_, *guest);
}

Status GuestSlot::Replace(const Replacement& replacement, const Edit& edit,
                          const std::function<void()>& then) {
  const auto& [expected, next, reason, only_if_saved] = replacement;
  if (expected == nullptr || expected == guest()) network_.CutConnections();
  MutexLock lock(mutex_);
  const std::shared_ptr<Guest> former = guest_;
  if (expected != nullptr && expected != former) {
    lock.unlock();
    return ExplainGone(record_, *expected);
  }
  if (only_if_saved && former != nullptr && !saved_) return GuestNotSaved();
  const auto announce = [&] {
    if (then) then();
    listener_.replaced(replacement.next.get());
  };
  RETURN_IF_ERROR(record_.Commit([&](SessionChange& change) { return edit(change, former.get()); },
                                 {.then = announce}));
  guest_ = next;
  Touch();
  lock.unlock();

  if (next != nullptr) listener_.started(next);
  if (former == nullptr) return OkStatus();
  // A caller who frees a guest's room may count on its memory. One who replaces it need not wait.
  next == nullptr ? former->End(reason) : former->Abandon(reason);
  return OkStatus();
}

std::shared_ptr<Guest> GuestSlot::ClearUnstored(const Edit& edit) {
  const MutexLock lock(mutex_);
  Guest* const former = guest_.get();
  if (!record_.ApplyUnstored([&](SessionChange& change) { return edit(change, former); }).ok())
    return nullptr;
  listener_.replaced(nullptr);
  return std::exchange(guest_, nullptr);
}

}  // namespace snapvm::server
