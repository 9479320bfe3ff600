// A throw-away machine for a replay. It has no session and no record, its only network is a
// RecordedNetwork, and it adds nothing to the store.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "server/core/lease.h"
#include "server/machine/guest.h"
#include "server/records/snapshots.h"
#include "server/replay/deps.h"
#include "server/replay/recorded_network.h"
#include "server/replay/replayed_command.h"

namespace snapvm::server {

// Destruction ends it. For one thread at a time.
class ReplayGuest {
 public:
  // `identity` has a clock. The guest is ended once `cancelled` says so.
  static StatusOr<std::unique_ptr<ReplayGuest>> Start(const ReplayDeps& deps,
                                                      const std::string& tenant, Lease room,
                                                      Identity identity, LockedSnapshot snapshot,
                                                      vmm::Cancelled cancelled);

  // For Start alone.
  ReplayGuest(const ReplayDeps& deps, std::unique_ptr<storage::Store> store, Identity identity,
              LockedSnapshot snapshot);
  ~ReplayGuest();

  Guest& guest() { return *guest_; }
  RecordedNetwork& network() { return *network_; }

  // Has what Guest::SaveDisk returns, and all that the daemon's store does.
  snapshot::Volumes& volumes() { return volumes_; }

  // Ends the guest unless this is called again in time. Whatever waits for the guest then fails.
  void SetTimeLimit(Duration limit) { deadline_ = After(limit); }
  bool timed_out() const { return timed_out_; }

  // Sets the clock forward to `time`, if it is behind.
  Status AdvanceClock(Duration time);

  // The result lasts until the next call of Running.
  ReplayedCommand& Run(const v1::Command& original, const v1::CommandSpec& spec,
                       ReplayedCommand::Sink sink);

  // The commands that it was restored with or has been told to run, and that have not ended.
  std::list<ReplayedCommand>& Running();

 private:
  void Watch(const std::string& tenant, const vmm::Cancelled& cancelled);

  const ReplayDeps& deps_;
  const std::shared_ptr<RecordedNetwork> network_ =
      RecordedNetwork::Make(deps_.db, deps_.egress, deps_.tls, deps_.vault);
  const LockedSnapshot snapshot_;
  const std::unique_ptr<storage::Store> store_;
  snapshot::Volumes volumes_;
  Identity identity_;
  Deadline clock_set_;  // When the guest was given identity_.clock.
  std::shared_ptr<Guest> guest_;
  std::list<ReplayedCommand> commands_;
  std::atomic<Deadline> deadline_ = kNoDeadline;
  std::atomic<bool> timed_out_ = false;
  std::jthread watchdog_;
};

}  // namespace snapvm::server
