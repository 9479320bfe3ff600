// What a running session does by itself: it notices that its guest has died or hung, pauses when it
// is idle or over its quota, and takes snapshots of background work.
#pragma once

#include <memory>

#include "server/access/stored_bytes.h"
#include "server/core/threads.h"
#include "server/machine/guest.h"
#include "server/session/guest_slot.h"
#include "server/session/lifecycle.h"
#include "server/session/operation_lock.h"
#include "server/session/record.h"
#include "server/session/removal.h"
#include "server/session/step_queue.h"

namespace snapvm::server {

// Thread-safe.
class Watchdog {
 public:
  Watchdog(StoredBytes& stored_bytes, Threads& threads, Duration hang_timeout,
           SessionRecord& record, OperationLock& operation, GuestSlot& slot, StepQueue& queue,
           Lifecycle& lifecycle, const SessionRemoval& removal)
      : stored_bytes_(stored_bytes),
        threads_(threads),
        hang_timeout_(hang_timeout),
        record_(record),
        operation_(operation),
        slot_(slot),
        queue_(queue),
        lifecycle_(lifecycle),
        removal_(removal) {}

  // Watches `guest` until its end, on a thread that keeps the session in memory.
  void Start(const std::shared_ptr<Guest>& guest);

 private:
  enum class Task { kNone, kFlush, kPause, kPauseForQuota, kSnapshot, kSaveDisk };

  void Watch(const std::shared_ptr<Guest>& guest);
  Task DueTask(Guest& guest, const StatusOr<StoredBytes::Usage>& tenant_usage);
  Status RunDueTask(const std::shared_ptr<Guest>& guest);

  StoredBytes& stored_bytes_;
  Threads& threads_;
  const Duration hang_timeout_;
  SessionRecord& record_;
  OperationLock& operation_;
  GuestSlot& slot_;
  StepQueue& queue_;
  Lifecycle& lifecycle_;
  const SessionRemoval& removal_;
};

}  // namespace snapvm::server
