// Starting, pausing and replacing a session's guest.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "server/access/quotas.h"
#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/machine/guest.h"
#include "server/machine/launcher.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/session/guest_slot.h"
#include "server/session/operation_lock.h"
#include "server/session/record.h"
#include "server/session/sharing.h"
#include "server/session/step_queue.h"

namespace snapvm::server {

// Whatever a method returns is durable, and one that fails has changed nothing unless it says so.
// Thread-safe.
class Lifecycle {
 public:
  Lifecycle(Database& db, GuestLauncher& launcher, Quotas& quotas, StoredBytes& stored_bytes,
            const ShutdownFlag& shutdown, SessionRecord& record, OperationLock& operation,
            GuestSlot& slot, StepQueue& queue, SessionSharing& sharing)
      : db_(db),
        launcher_(launcher),
        quotas_(quotas),
        stored_bytes_(stored_bytes),
        shutdown_(shutdown),
        record_(record),
        operation_(operation),
        slot_(slot),
        queue_(queue),
        sharing_(sharing) {}

  // Resumes the session first if it is paused and may wake by itself.
  StatusOr<GuestHandle> Wake();

  // An admin's pause of a tenant's session lasts until an admin starts it again. REQUESTED by
  // the owner of a session with `auto_resume` is STANDBY.
  Status Pause(v1::Session::PauseReason reason, const Request& request);

  // Passes for as long as the end of the session's `ttl` is still due.
  using TtlCheck = std::function<Status(const v1::Session&)>;

  // As its owner's request would. A session that has failed stays so.
  Status PauseAtTtl(const TtlCheck& check);

  // For a caller that has blocked new users.
  Status PauseGuest(const OperationLock::Held& held, const std::shared_ptr<Guest>& guest,
                    v1::Session::PauseReason reason, const Request& request,
                    const TtlCheck& at_ttl = nullptr);

  // When it was last used, if it runs, nothing is using it, and it may pause when it is idle.
  std::optional<Deadline> IdleSince() const;

  // Returns whether it did. It waits for no lock, so the caller may hold another session's.
  StatusOr<bool> PauseForMemory(bool only_if_idle);

  Status Resume(const Request& request);
  Status ColdBoot(const StepIntent& intent, bool allow_unsynced);
  StatusOr<v1::Step> Rewind(const LockedSnapshot& target, const StepIntent& intent);

  // Replaces the guest by a copy of it with a larger disk, and commits `edit` with that. Returns
  // false, and does nothing, if the session does not wake or its agent is too old. The caller has
  // reserved the size.
  StatusOr<bool> GrowDisk(uint64_t bytes, const StepIntent& intent,
                          const SessionRecord::Edit& edit);

  // Holds room in the caller's quota for the session to have this size.
  StatusOr<Lease> ReserveSize(const Caller& caller, const v1::Machine& machine);

  // Ends `guest`, which has died or hung, and marks the session if that is still its guest.
  void Fail(const std::shared_ptr<Guest>& guest, std::string_view cause);

  // For a session just read from the store: puts on record that its daemon died, if it did.
  void Recover();

 private:
  Identity identity() const { return {record_.id(), record_.name()}; }
  static v1::Event CausedBy(const Request& request);
  bool MayPauseAsIdle() const;
  Status CheckMayStart(const Caller& caller);
  Status StartFromHead(const OperationLock::Held& held, std::string_view detail,
                       const Request& request);
  StatusOr<Lease> SaveBeforeLeaving(const OperationLock::Held& held,
                                    const std::shared_ptr<Guest>& guest,
                                    Guest::SyncTimeout timeout);
  void RecordGuestLost(const std::shared_ptr<Guest>& guest, std::string_view cause,
                       const SessionRecord::Edit& edit, const Status& reason);

  Database& db_;
  GuestLauncher& launcher_;
  Quotas& quotas_;
  StoredBytes& stored_bytes_;
  const ShutdownFlag& shutdown_;
  SessionRecord& record_;
  OperationLock& operation_;
  GuestSlot& slot_;
  StepQueue& queue_;
  SessionSharing& sharing_;
};

}  // namespace snapvm::server
