// A running machine: a VM, its agent, its memory and disk, and its commands.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "proto/errors.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/machine/command.h"
#include "server/machine/command_table.h"
#include "server/machine/guest_disk.h"
#include "server/net/gateway.h"
#include "server/records/tables.h"
#include "snapshot/live_volume.h"
#include "vmm/agent_call.h"
#include "vmm/vm.h"

namespace snapvm::vmm {
class FreePageTracker;
}

namespace snapvm::server {

namespace agent = ::snapvm::guest::v1;

// The operator's settings, the same for every guest.
struct GuestOptions {
  std::string scratch_directory;
  Duration hang_timeout{};
  uint64_t output_cap_bytes = 0;
};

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
  std::vector<Command::State> commands;
  snapshot::Volume memory;
  snapshot::Volume disk;
  uint64_t added_bytes = 0;  // To the store, whatever its cost says.
  Deadline stop_time;
  storage::Guard guard;  // Over its pages, and whatever else is written for its commit.
  std::vector<WriteBehind::Suspension> suspensions;  // Until Guest::Advance, or its own end.
};

// Destruction ends it. TakeCapture and Advance are for one thread at a time; all else is
// thread-safe.
class Guest {
 public:
  enum class SyncTimeout {
    kNormal,
    // For a guest that may be wedged: goes on without the agent's help if that
    // does not come soon.
    kShort,
  };

  // For GuestLauncher alone. `options` must outlive it.
  Guest(snapshot::Volumes& volumes, snapshot::Volumes& disk_volumes, Threads& threads,
        const ShutdownFlag& shutdown, const GuestOptions& options, Lease reservation,
        const records::Snapshot& start, v1::Platform platform, const snapshot::Volume& memory,
        const snapshot::Volume& disk);
  ~Guest();

  // After GuestLauncher::Load. Returns once the agent has set the clock and reseeded the kernel. No
  // process runs, and no call begins, until it has renewed the host name too.
  Status ActivateAs(const Identity& identity);

  // For time to spare before that. An agent's first answer is its slowest.
  Status WarmUp() { return AwaitAgent(After(options_.hang_timeout)); }

  const v1::Machine& machine() const { return machine_; }
  CommandTable& commands() { return commands_; }

  // Of the guest protocol, once its agent has answered.
  uint32_t agent_version() const { return channel_->peer_version().value_or(1); }

  // After a boot, and before its network is opened: runs the image's start command, if it has one,
  // and waits until the guest is ready. An error from `check` ends the wait. It runs on regardless.
  Status RunStartCommand(const std::function<Status()>& check);

  // For a guest that was loaded with a larger disk than its snapshot had.
  Status GrowFileSystem();

  // The guest's packets wait until this is opened, which its session or a replay does.
  net::Gateway& network() { return *network_; }

  // The guest must outlive the call.
  StatusOr<vmm::AgentCall> StartCall(const agent::Request& request);

  // A call with one reply.
  StatusOr<agent::Reply> Call(const agent::Request& request, Deadline deadline,
                              const vmm::Cancelled& cancelled = {});

  // Why its disk is waiting, and so holds up whatever touches it.
  Status disk_stall() const { return disk_->stall(); }

  // What it has written to its disk since its latest snapshot, with all that SaveDisk has kept.
  uint64_t scratch_bytes() const { return disk_->volume().unsaved_bytes() + saved_disk_bytes_; }

  // Past this, its disk writes wait for its next snapshot.
  void SetMaxUnsavedBytes(uint64_t bytes) { disk_->SetMaxUnsavedBytes(bytes); }

  // For a tenant's guest. From now on a capture's cost is what a quota counts, or it would tell
  // whether anybody else has stored a page.
  void CountPagesAlone() { sizing_ = storage::Sizing::kAlsoAlone; }

  // These store its pages ahead of its next snapshot, once they are enabled.
  WriteBehind& disk_write_behind() { return disk_->write_behind(); }
  WriteBehind& memory_write_behind() { return memory_write_behind_; }

  // Lifts that limit until the next capture begins.
  void Unthrottle() { disk_->Allow(UINT64_MAX); }

  // Runs `work` on `call`. If the disk has to wait, the call is closed and that is the error.
  Status UnlessDiskStalls(vmm::AgentCall& call, const std::function<Status()>& work);

  // Whether any process but the agent runs, as one must if its writes are waiting for a snapshot.
  // DEADLINE_EXCEEDED if the guest has hung, and CANCELLED while its timeouts are shortened.
  StatusOr<bool> Ping();

  // The guest runs on, whatever happens. Until Advance, nothing that it has written is forgotten.
  // `captured` is called when the VM runs again, before its pages are stored.
  StatusOr<Capture> TakeCapture(SyncTimeout timeout, const std::function<void()>& captured = {});

  // Whether the agent answered the latest capture's request to sync, if only with an error.
  bool answered_sync() const { return answered_sync_; }

  // While this is held, every capture uses the short timeouts, even one that is under way. So a
  // guest cannot put off its end by not answering.
  Lease ShortenTimeouts();
  bool timeouts_shortened() const { return short_timeout_requests_ > 0; }

  // Whether a capture has been waiting for the VM itself for many seconds.
  bool CaptureIsStuck() const;

  // For a guest that will be ended once it is saved. While this is held, a capture leaves its
  // processes frozen and AwaitThaw waiting, so that no client sees what the snapshot lacks.
  Lease FreezeAfterCapture();

  // OK at once unless it is being held so. Fails if it is ended instead of released.
  Status AwaitThaw();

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
  friend class GuestLauncher;

  enum class FreezeState { kNone, kWanted, kInForce };

  Status Attach(std::unique_ptr<vmm::Vm> vm, std::string_view saved_network);
  Status AwaitAgent(Deadline deadline);
  Status Activate(const Identity& identity, const v1::ImageConfig& defaults, Deadline deadline);
  vmm::Cancelled BeginWait(SyncTimeout timeout, Duration short_timeout);
  StatusOr<bool> Sync(SyncTimeout timeout);
  StatusOr<vmm::AgentCall> Freeze(SyncTimeout timeout);
  Status TakePages(uint64_t offset, std::string_view pages);
  StatusOr<Capture> Store(Capture capture, const std::string& devices, const std::string& network);
  std::vector<Extent> FindFreeMemory();
  Lease Kill(const Status& reason);
  Status ExplainLoss();
  WriteBehind::Source MemorySource();

  snapshot::Volumes& volumes_;
  Threads& threads_;
  const ShutdownFlag& shutdown_;
  const GuestOptions& options_;
  const v1::Machine machine_;
  const v1::Platform platform_;
  const records::Blob system_;
  // The VM reads the memory that it started with for as long as it runs, and its commands go on
  // from their output then. Its disk is needed only as the latest snapshot has it.
  const snapshot::Pin start_pin_;
  snapshot::Pin latest_pin_;
  std::string parent_;  // The snapshot that memory_ and disk_ stand on.
  records::Blob parent_devices_;
  snapshot::LiveVolume memory_;
  const std::unique_ptr<vmm::FreePageTracker> free_pages_;
  bool memory_is_local_ = false;  // Known to have no page that only a bucket has.
  const std::shared_ptr<GuestDisk> disk_;
  CommandTable commands_;
  const Lease telling_commands_;
  std::vector<std::shared_ptr<Command>> restored_commands_;
  std::atomic<Deadline> running_since_;  // kNoDeadline while it is stopped for a capture.
  std::atomic<Deadline> capture_moved_;  // When the VM last gave that capture anything.
  std::atomic<uint64_t> saved_disk_bytes_ = 0;
  std::atomic<storage::Sizing> sizing_ = storage::Sizing::kStoredOnly;
  std::atomic<int> short_timeout_requests_ = 0;
  std::atomic<bool> answered_sync_ = true;

  Mutex mutex_;
  std::condition_variable_any changed_;
  Status end_reason_ ABSL_GUARDED_BY(mutex_);
  Lease reservation_ ABSL_GUARDED_BY(mutex_);
  FreezeState freeze_state_ ABSL_GUARDED_BY(mutex_) = FreezeState::kNone;
  std::optional<vmm::AgentCall> held_freeze_ ABSL_GUARDED_BY(mutex_);

  std::unique_ptr<vmm::Vm> vm_;
  std::unique_ptr<vmm::HostChannel> channel_;
  std::unique_ptr<net::Gateway> network_;
  WriteBehind memory_write_behind_;  // Last, since its thread uses the VM.
};

// BOOT_FAILED, unless `cause` has a better reason.
Status BootFailed(const Status& cause);

}  // namespace snapvm::server
