// Which guest a session has, and who is using it. The guest changes only here, together with the
// record.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "base/mutex.h"
#include "server/core/lease.h"
#include "server/machine/guest.h"
#include "server/records/session_change.h"
#include "server/session/network.h"
#include "server/session/operation_lock.h"
#include "server/session/record.h"

namespace snapvm::server {

// A running guest, which is not idle while this is held.
struct GuestHandle {
  std::shared_ptr<Guest> guest;
  Lease lease;
};

// Thread-safe.
class GuestSlot {
 public:
  // As SessionRecord::Edit. `former` is the guest that leaves, if any.
  using Edit = std::function<Status(SessionChange&, Guest* former)>;

  struct Replacement {
    std::shared_ptr<Guest> expected;  // If it is set, only this guest is replaced.
    std::shared_ptr<Guest> next;      // May be null.
    Status reason;                    // What calls on the former guest fail with.
    // Fails with GuestNotSaved if there is a guest that is not marked as saved.
    bool only_if_saved = false;
  };

  struct Listener {
    // Within the commit, and so as SessionRecord::CommitOptions::then. `next` may be null.
    std::function<void(const Guest* next)> replaced;
    // After it, with no mutex held.
    std::function<void(const std::shared_ptr<Guest>&)> started;
  };

  GuestSlot(SessionRecord& record, SessionNetwork& network, std::shared_ptr<Guest> guest,
            Listener listener)
      : record_(record),
        network_(network),
        listener_(std::move(listener)),
        guest_(std::move(guest)) {}

  // Null unless the session is running.
  std::shared_ptr<Guest> guest() const;

  // Nothing if there is no guest, or new users are blocked. NO_CAPACITY if it has too many.
  StatusOr<std::optional<GuestHandle>> Acquire();

  // For a guest that is about to be ended.
  Lease BlockNewUsers(const OperationLock::Held&);
  bool blocked() const;

  // Says that the guest has had its last snapshot, and is kept frozen.
  Lease MarkSaved(const OperationLock::Held&);
  // The guest, unless it is marked so.
  std::shared_ptr<Guest> unsaved_guest() const;

  // Counts as a use. It takes no lock, so an edit may call it.
  void Touch() { last_use_ = Clock::now(); }
  Deadline last_use() const { return last_use_; }
  // Whether the guest has users or running commands.
  bool busy() const;

  // SessionRecord::Commit, if `guest` is still the session's. Otherwise fails as calls on it do.
  Status Commit(const std::shared_ptr<Guest>& guest, const SessionRecord::Edit& edit,
                const std::function<void()>& then = {});

  // Commits `edit` and changes the guest at the same instant. Then it ends the former one.
  Status Replace(const Replacement& replacement, const Edit& edit,
                 const std::function<void()>& then = {});

  // Empties the slot with SessionRecord::ApplyUnstored, unless `edit` fails. Returns the former
  // guest, for the caller to end.
  std::shared_ptr<Guest> ClearUnstored(const Edit& edit);

 private:
  SessionRecord& record_;
  SessionNetwork& network_;
  const Listener listener_;
  std::atomic<Deadline> last_use_ = Clock::now();

  mutable Mutex mutex_;  // Held across a commit, so taken before the record's.
  std::shared_ptr<Guest> guest_ ABSL_GUARDED_BY(mutex_);
  size_t users_ ABSL_GUARDED_BY(mutex_) = 0;
  bool blocked_ ABSL_GUARDED_BY(mutex_) = false;
  bool saved_ ABSL_GUARDED_BY(mutex_) = false;
};

inline Status GuestNotSaved() { return absl::AbortedError("it has a guest to save"); }

}  // namespace snapvm::server
