// A running machine: a VM, its agent, its memory and disk, and its commands.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/core/context.h"
#include "server/machine/command_table.h"
#include "server/machine/guest_disk.h"
#include "snapshot/live_volume.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

namespace agent = ::snapvm::guest::v1;

namespace egress {
class Gateway;
}

// Who a guest is told that it is.
struct Identity {
  std::string session_id;
  std::string host_name;
  // Since the epoch. Unset: the host's time.
  std::optional<Duration> clock;
};

// A guest at one instant, with its pages in the store but no record yet.
struct Capture {
  // Has all but its commands, and what only a session knows.
  records::Snapshot snapshot;
  std::vector<Command::Mark> commands;
  snapshot::Volume memory;
  snapshot::Volume disk;
  uint64_t changed_bytes = 0;  // What it would have added to a store that had only its parent.
  Deadline stop_time;
  storage::Guard guard;  // Over its pages, and whatever else is written for its commit.
};

// Destruction ends it. TakeCapture and Advance are for one thread at a time; all else is
// thread-safe.
class Guest {
 public:
  enum class Patience {
    kFull,
    // For a guest that may be wedged: goes on without the agent's help if that
    // does not come soon.
    kBrief,
  };

  // Each returns once the agent has set the clock and reseeded the kernel. No process runs, and no
  // call begins, until it has renewed the host name too.
  // `room` is held until the guest ends. `disk_volumes` is for SaveDisk, and must outlive it.
  static StatusOr<std::shared_ptr<Guest>> Boot(Context& context, Lease room,
                                               const Identity& identity, const v1::Machine& machine,
                                               const records::Volume& disk,
                                               const records::Blob& system);
  static StatusOr<std::shared_ptr<Guest>> Restore(Context& context, Lease room,
                                                  const Identity& identity,
                                                  const records::Snapshot& snapshot,
                                                  snapshot::Volumes* disk_volumes = nullptr);

  // Restore in two halves. In between the VM runs, and its processes stay frozen.
  static StatusOr<std::shared_ptr<Guest>> Load(Context& context, Lease room,
                                               const records::Snapshot& snapshot,
                                               snapshot::Volumes* disk_volumes = nullptr);
  Status GoOnAs(const Identity& identity);

  // For time to spare between those halves. An agent's first answer is its slowest.
  Status WarmUp() { return AwaitAgent(After(context_.hang_timeout)); }

  // For Boot and Load alone.
  Guest(Context& context, Lease room, const records::Snapshot& start,
        const snapshot::Volume& memory, const snapshot::Volume& disk,
        snapshot::Volumes* disk_volumes = nullptr);
  ~Guest();

  const v1::Machine& machine() const { return machine_; }
  CommandTable& commands() { return commands_; }

  // The guest's packets wait until this is opened, which its session or a replay does.
  egress::Gateway& network() { return *network_; }

  // The guest must outlive the call.
  StatusOr<vmm::AgentCall> StartCall(const agent::Request& request);

  // A call with one reply.
  StatusOr<agent::Reply> Call(const agent::Request& request, Deadline deadline,
                              const vmm::Cancelled& cancelled = {});

  // Why its disk is waiting, and so holds up whatever touches it.
  Status disk_obstacle() const { return disk_->obstacle(); }

  // What it has written to its disk since its latest snapshot, with all that SaveDisk has kept.
  uint64_t scratch_bytes() const { return disk_->volume().unsaved_bytes() + saved_disk_bytes_; }

  // Past this, its disk writes wait for its next snapshot.
  void SetMaxUnsavedBytes(uint64_t bytes) { disk_->SetMaxUnsavedBytes(bytes); }

  // Lifts that limit until the next capture begins.
  void Unthrottle() { disk_->Allow(UINT64_MAX); }

  // Runs `work` on `call`. If the disk has to wait, the call is closed and that is the error.
  Status UnlessDiskWaits(vmm::AgentCall& call, const std::function<Status()>& work);

  // Whether any process but the agent runs, as one must if its writes are waiting for a snapshot.
  // DEADLINE_EXCEEDED if the guest has hung, and CANCELLED while it is hurried.
  StatusOr<bool> Ping();

  // The guest runs on, whatever happens. Until Advance, nothing that it has written is forgotten.
  StatusOr<Capture> TakeCapture(Patience patience);

  // Whether the agent answered the latest capture's request to sync, if only with an error.
  bool answered_sync() const { return answered_sync_; }

  // While this is held, every capture has kBrief patience, even one that is under way. So a guest
  // cannot put off its end by not answering.
  Lease Hurry();
  bool hurried() const { return hurries_ > 0; }

  // Whether a capture has been waiting for the VM itself for many seconds.
  bool CaptureIsStuck() const;

  // For a guest that will be ended once it is saved. While this is held, a capture leaves its
  // processes frozen and AwaitRelease waiting, so that no client sees what the snapshot lacks.
  Lease HoldAfterCapture();

  // OK at once unless it is being held so. Fails if it is ended instead of released.
  Status AwaitRelease();

  // For a guest that is never captured: its disk alone, written out into its `disk_volumes`.
  StatusOr<snapshot::Volume> SaveDisk();

  // Tells it again who it is and what the time is. It forgets all commands but these.
  Status Reactivate(const Identity& identity, const std::vector<std::string>& command_ids);

  // Follows the commit of the latest capture.
  void Advance(const Capture& capture);

  // Ends the VM, and fails all calls with `reason`, or with the one that was given first.
  void End(const Status& reason);

  // The same, but gives its room back without waiting for the host to free its memory.
  void Abandon(const Status& reason) { Kill(reason); }

  // What End was given, or OK if it is not called by the deadline.
  Status AwaitEnd(Deadline deadline, const std::stop_token& stop = {});

  // The same, for a guest that its session has just let go of, and is about to end. Never OK.
  Status AwaitReplacement();

  // The running commands that it was restored with.
  const std::vector<std::shared_ptr<Command>>& restored_commands() const {
    return restored_commands_;
  }

  // About how much of the host's memory its end would free.
  uint64_t OwnHostBytes() const;

  // Why the VM has ended or, by the deadline, its agent has broken the channel for good.
  // DEADLINE_EXCEEDED if neither has.
  StatusOr<std::string> WaitForVm(Deadline deadline);

 private:
  Status Attach(std::unique_ptr<vmm::Vm> vm, std::string_view saved_network);
  Status AwaitAgent(Deadline deadline);
  Status Activate(const Identity& identity, const v1::ImageConfig& defaults, Deadline deadline);
  vmm::Cancelled BeginWait(Patience patience, Duration brief_timeout);
  StatusOr<bool> Sync(Patience patience);
  StatusOr<vmm::AgentCall> Freeze(Patience patience);
  StatusOr<Capture> Store(Capture capture, const std::string& devices, const std::string& network);
  Lease Kill(const Status& reason);
  Status ExplainLoss();

  Context& context_;
  const v1::Machine machine_;
  const v1::Platform platform_;
  const records::Blob system_;
  // The VM reads the memory that it started with for as long as it runs, and its commands go on
  // from their output then. Its disk is needed only as the latest snapshot has it.
  const snapshot::Pin start_pin_;
  snapshot::Pin latest_pin_;
  std::string parent_;  // The snapshot that memory_ and disk_ stand on.
  snapshot::LiveVolume memory_;
  const std::shared_ptr<GuestDisk> disk_;
  CommandTable commands_;
  const Lease telling_commands_;
  std::vector<std::shared_ptr<Command>> restored_commands_;
  std::atomic<Deadline> running_since_;  // kNoDeadline while it is stopped for a capture.
  std::atomic<Deadline> capture_moved_;  // When the VM last gave that capture anything.
  std::atomic<uint64_t> saved_disk_bytes_ = 0;
  std::atomic<int> hurries_ = 0;
  std::atomic<bool> answered_sync_ = true;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Status end_reason_;
  Lease room_;
  enum class Hold { kNone, kWanted, kInForce } hold_ = Hold::kNone;
  std::optional<vmm::AgentCall> held_freeze_;

  std::unique_ptr<vmm::Vm> vm_;
  std::unique_ptr<vmm::HostChannel> channel_;
  std::unique_ptr<egress::Gateway> network_;
};

}  // namespace snapvm::server
