// The end of a session.
#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "server/core/shutdown.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/session/guest_slot.h"
#include "server/session/network.h"
#include "server/session/operation_lock.h"
#include "server/session/record.h"
#include "server/session/sharing.h"
#include "server/session/step_queue.h"

namespace snapvm::server {

// Thread-safe.
class SessionRemoval {
 public:
  // For a removal that no caller asked for.
  struct Expiry {
    std::string_view cause;  // For the record.
    // Runs within the commit, and by failing spares the session.
    std::function<Status(const v1::Session&)> check;
  };

  SessionRemoval(Database& db, const ShutdownFlag& shutdown, SessionRecord& record,
                 OperationLock& operation, SessionNetwork& network, GuestSlot& slot,
                 StepQueue& queue, SessionSharing& sharing)
      : db_(db),
        shutdown_(shutdown),
        record_(record),
        operation_(operation),
        network_(network),
        slot_(slot),
        queue_(queue),
        sharing_(sharing) {}

  // Takes a last snapshot if the session runs. If none can be taken it is removed all the same, and
  // its record says why.
  Status Remove(const Request& request, const Expiry& expiry = {});

  // Ends a throw-away copy, whatever the store's state. Nothing is committed from then on.
  void Discard();

  // Whether a call is waiting for the last snapshot.
  bool waiting() const { return waiting_calls_ > 0; }

 private:
  // Returns false, and does nothing, if there is no guest with anything to save.
  StatusOr<bool> RemoveWithSnapshot(const Request& request, const Expiry& expiry);

  Database& db_;
  const ShutdownFlag& shutdown_;
  SessionRecord& record_;
  OperationLock& operation_;
  SessionNetwork& network_;
  GuestSlot& slot_;
  StepQueue& queue_;
  SessionSharing& sharing_;
  std::atomic<int> waiting_calls_ = 0;
};

}  // namespace snapvm::server
