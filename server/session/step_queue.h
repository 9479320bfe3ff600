// The steps and commands that have ended in a session's guest, and the snapshot that makes them
// durable. Those that end while one snapshot is under way share the next.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/access/thinning.h"
#include "server/access/tokens.h"
#include "server/core/metrics.h"
#include "server/machine/command.h"
#include "server/machine/guest.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "server/session/guest_slot.h"
#include "server/session/operation_lock.h"
#include "server/session/record.h"

namespace snapvm::server {

// Something that has ended in the guest, and waits for a snapshot.
struct Completion {
  // Is ended too, unless it has been already.
  std::optional<uint64_t> step;
  Status outcome;
  // What the step was given, if it carried more than its request.
  std::optional<records::StepInput> input;
  snapshot::Pin input_pin;

  // If a command has ended: the command, its last state, and whether `ps` should go on showing it.
  std::shared_ptr<Command> command;
  std::optional<Command::State> last_state;
  bool listed = false;
};

// Thread-safe.
class StepQueue {
 public:
  struct SnapshotOptions {
    v1::Snapshot::Cause cause;
    Guest::SyncTimeout timeout = Guest::SyncTimeout::kNormal;
    // More for the same commit. It may change the snapshot before that is put on record.
    std::function<Status(SessionChange&, v1::Snapshot&, const records::CommandTable&)> edit;
    // If this is not OK, the commit also ends the guest, and calls on it fail so.
    Status end_reason;
    // Whether it ends the open turn, as it does in any case if that turn's command has ended.
    bool ends_turn = false;
    // As for Guest::TakeCapture.
    std::function<void()> captured;
    // Adds a step that ends in the snapshot with this id, and returns its number.
    std::function<uint64_t(SessionChange&, const std::string&)> whole_step;
  };

  // How far the latest snapshot is behind the guest.
  struct Lag {
    Deadline last_snapshot = Clock::now();
    bool steps_ended = false;  // Some have, with no snapshot.
    bool quiet = false;        // No process has run since before that snapshot.
  };

  StepQueue(Database& db, const Tokens& tokens, Metrics& metrics, SessionRecord& record,
            OperationLock& operation, GuestSlot& slot)
      : db_(db),
        tokens_(tokens),
        metrics_(metrics),
        record_(record),
        operation_(operation),
        slot_(slot),
        guest_(slot.guest().get()) {}

  // Makes `completion` durable. If that cannot be done it stays queued, and goes with the next
  // snapshot.
  Status Complete(const std::shared_ptr<Guest>& guest, Completion completion);

  // Commits all that is queued, with a snapshot unless the session takes those only on request.
  Status Flush(const OperationLock::Held& held, const std::shared_ptr<Guest>& guest);

  // Captures the guest, and commits the snapshot with all that is queued.
  StatusOr<v1::Snapshot> TakeSnapshot(const OperationLock::Held&,
                                      const std::shared_ptr<Guest>& guest,
                                      const SnapshotOptions& options);

  // The same for background work, unless nothing can have changed since the latest.
  Status TakeSnapshotIfChanged(const OperationLock::Held& held,
                               const std::shared_ptr<Guest>& guest);

  // The present state: a new snapshot if the session is running, and otherwise its latest.
  StatusOr<LockedSnapshot> SnapshotPresent();

  // The same, marked as kept and given `name`, which is empty or reserved.
  StatusOr<v1::Snapshot> KeepPresent(const std::string& name, const Request& request);

  // The session's settings, less any thinning that is not allowed.
  v1::SessionSettings SettingsFor(const v1::Session& session) const {
    return SettingsInForce(tokens_, db_.catalog(), session);
  }

  // An edit may call these.
  size_t size() const { return Queued().size(); }
  Lag lag() const;

  // For GuestSlot::Listener::replaced. What was queued is lost with the former guest.
  void Reset(const Guest* next);

 private:
  using Completions = std::vector<std::shared_ptr<const Completion>>;

  Completions Queued() const;
  void Publish(Guest& guest, const Completions& completions,
               const std::vector<records::Command>& ended, bool captured);

  Database& db_;
  const Tokens& tokens_;
  Metrics& metrics_;
  SessionRecord& record_;
  OperationLock& operation_;
  GuestSlot& slot_;

  mutable Mutex mutex_;  // Taken after the slot's and the record's.
  const Guest* guest_ ABSL_GUARDED_BY(mutex_);
  Completions queue_ ABSL_GUARDED_BY(mutex_);
  Lag lag_ ABSL_GUARDED_BY(mutex_);
};

// Makes `snapshot` the session's own, and its latest.
void AdoptSnapshot(SessionChange& change, v1::Snapshot& snapshot, v1::Snapshot::Cause cause);

}  // namespace snapvm::server
