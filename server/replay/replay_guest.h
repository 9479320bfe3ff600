// A throw-away machine for a replay. It has no session and no record, its only network is a Tape,
// and it adds nothing to the store.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "server/machine/guest.h"
#include "server/records/snapshots.h"
#include "server/replay/recorded_network.h"
#include "server/replay/replayed_command.h"

namespace snapvm::server {

// Destruction ends it. For one thread at a time.
class Copy {
 public:
  // `identity` has a clock. The guest is ended once `cancelled` says so.
  static StatusOr<std::unique_ptr<Copy>> Start(Context& context, const std::string& tenant,
                                               Lease room, Identity identity,
                                               PinnedSnapshot snapshot, vmm::Cancelled cancelled);

  // For Start alone.
  Copy(Context& context, std::unique_ptr<storage::Store> store, Identity identity,
       PinnedSnapshot snapshot);
  ~Copy();

  Guest& guest() { return *guest_; }
  Tape& tape() { return *tape_; }

  // Has what Guest::SaveDisk returns, and all that the daemon's store does.
  snapshot::Volumes& volumes() { return volumes_; }

  // Ends the guest unless this is called again in time. Whatever waits for the guest then fails.
  void SetTimeLimit(Duration limit) { deadline_ = After(limit); }
  bool timed_out() const { return timed_out_; }

  // Sets the clock forward to `time`, if it is behind.
  Status AdvanceClock(Duration time);

  // The result lasts until the next call of Running.
  Rerun& Run(const v1::Command& original, const v1::CommandSpec& spec, Rerun::Sink sink);

  // The commands that it was restored with or has been told to run, and that have not ended.
  std::list<Rerun>& Running();

 private:
  void Watch(const std::string& tenant, const vmm::Cancelled& cancelled);

  Context& context_;
  const std::shared_ptr<Tape> tape_ = Tape::Make(context_);
  const PinnedSnapshot snapshot_;
  const std::unique_ptr<storage::Store> store_;
  snapshot::Volumes volumes_;
  Identity identity_;
  Deadline clock_set_;  // When the guest was given identity_.clock.
  std::shared_ptr<Guest> guest_;
  std::list<Rerun> commands_;
  std::atomic<Deadline> deadline_ = kNoDeadline;
  std::atomic<bool> timed_out_ = false;
  std::jthread watchdog_;
};

}  // namespace snapvm::server
