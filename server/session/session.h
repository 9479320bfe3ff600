// One session: its record, and its guest while it has one.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/machine/guest.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"

namespace snapvm::server {

class SessionNetwork;
class SessionPolicy;

// Something that has come to its end in the guest, and waits for a snapshot to say so.
struct Ending {
  // Ended too, unless it has been already.
  std::optional<uint64_t> step;
  Status outcome;
  // What the step was given, if it carried more than its request.
  std::optional<records::StepInput> input;
  snapshot::Pin input_pin;

  // If a command has ended: the command, its last state, and whether `ps` should go on showing it.
  std::shared_ptr<Command> command;
  std::optional<Command::Mark> last_state;
  bool listed = false;
};

// There is one object for a session while anything uses it. Whatever a method returns is durable,
// and a method that fails has changed nothing unless it says so. Thread-safe.
//
// Each group of methods has its own file, named beside it.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // A running guest, which is not idle while this is held.
  struct Use {
    std::shared_ptr<Guest> guest;
    Lease lease;
  };

  using Edit = std::function<Status(SessionChange&)>;

  // session.cc

  // `guest` is null for a session that is read from the store.
  Session(Context& context, records::Session record, std::shared_ptr<Guest> guest);
  ~Session();

  Context& context() const { return context_; }
  const std::string& id() const { return id_; }
  const std::string& name() const { return name_; }
  // Whose shares and quota it takes: its owner, unless that is an admin.
  const std::string& tenant() const { return tenant_; }
  SessionPolicy& policy() const { return *policy_; }
  v1::Session Describe() const;

  // Commits a change that does not touch the machine, and then runs `then`. Both functions run
  // under the session's lock, so they must not wait or call the session.
  Status Record(const Edit& edit, const std::function<void()>& then = {});

  // The same, to say that snapshots which the record names are going. It is the one thing that a
  // removed session's record still takes.
  Status RecordLoss(const Edit& edit);

  // Counts what is stored for it outside a commit against its tenant's quota.
  void Charge(uint64_t bytes) const;

  // Ends a throw-away copy, whatever the store's state. Nothing is committed from then on.
  void Discard();

  // For a session just read from the store: puts on record that its daemon died, if it did.
  void Recover();

  // Null unless it is running.
  std::shared_ptr<Guest> guest() const;

  // Returns when there is an event after `sequence`, or at the deadline.
  void AwaitEvent(uint64_t sequence, Deadline deadline, const vmm::Cancelled& cancelled) const;

  // The commands of its guest, or else of its latest snapshot. Does not wake it.
  StatusOr<std::vector<std::shared_ptr<Command>>> Commands() const;

  // session_lifecycle.cc

  // Resumes it first if it is paused and may wake by itself.
  StatusOr<Use> Wake();

  // An admin's pause of a tenant's session holds until an admin starts it again.
  Status Pause(v1::Session::PauseReason reason, const Request& request);
  Status Resume(const Request& request);
  Status ColdBoot(const StepIntent& intent, bool allow_unsynced);
  StatusOr<v1::Step> Rewind(const PinnedSnapshot& target, const StepIntent& intent);

  // Ends `guest`, which has died or hung, and marks the session if that is still its guest.
  void Fail(const std::shared_ptr<Guest>& guest, std::string_view cause);

  // session_removal.cc

  // Takes a last snapshot if it runs. If none can be taken it is removed all the same, and its
  // record says why.
  Status Remove(const Request& request);

  // session_steps.cc

  // Runs `work` on the guest as a step, which is on record whether or not the work fails. For a
  // retry, returns what the first call did.
  StatusOr<v1::Step> RunStep(const StepIntent& intent, const std::function<Status(Guest&)>& work);

  // Puts a step on record before it does anything, with its `command` if it runs one.
  StatusOr<v1::Step> BeginStep(const Use& use, const StepIntent& intent,
                               records::Command* command = nullptr);

  // Makes `ending` durable, with a snapshot that others may share. If that cannot be stored, the
  // ending stays, and goes with the next one.
  Status Settle(const std::shared_ptr<Guest>& guest, Ending ending);

  StatusOr<v1::Step> GetStep(uint64_t number) const;

  // A step once it has ended, or the error that it ended with.
  StatusOr<v1::Step> AwaitStep(uint64_t number, const vmm::Cancelled& cancelled = {}) const;

  // A whole step that does not touch the machine, and does not wake it. The rest is as for Record.
  StatusOr<v1::Step> RecordStep(const StepIntent& intent, const Edit& edit,
                                const std::function<void()>& then = {});

  Status Update(const v1::SessionSettings& changes, const StepIntent& intent);

  // session_snapshots.cc

  // The present state: a new snapshot if it is running, and otherwise its latest.
  StatusOr<PinnedSnapshot> SnapshotPresent();

  // The same, marked as kept and given `name`, which is empty or claimed.
  StatusOr<v1::Snapshot> KeepPresent(const std::string& name, const Request& request);

  // session_sharing.cc

  // Makes this the bucket that says who owns the session, if this daemon does.
  Status Share(const std::string& bucket_id);

  // If it is paused by request, and shared through this bucket: gives it up, and has `publish` tell
  // the bucket. If that fails, it stays released, and this can be called again.
  Status Release(const Caller& caller, const std::string& bucket_id, const std::string& remote_name,
                 const std::function<Status()>& publish);

  // Claims it, if it is released. SESSION_ELSEWHERE if another daemon has been quicker.
  Status Own(const Caller& caller);

  // For a pull. If its record is still `expected`, runs `commit`, which makes it `next`.
  Status Replace(const records::Session& expected, records::Session next,
                 const std::function<Status()>& commit);

  // session_upkeep.cc

  // Follows the commands that `guest` was restored with, and watches over it until its end.
  void StartThreads(const std::shared_ptr<Guest>& guest);

  // When it was last used, if it runs, nothing is using it, and it may pause when it is idle.
  std::optional<Deadline> IdleSince() const;

  // Returns whether it did. It waits for no other call, so the caller may hold another's turn.
  StatusOr<bool> PauseForMemory(bool only_if_idle);

 private:
  using Endings = std::vector<std::shared_ptr<const Ending>>;
  using Turn = std::unique_lock<std::timed_mutex>;

  // What a commit does to the guest, at the same instant.
  struct Handover {
    std::shared_ptr<Guest> next;  // May be null.
    Status reason;                // What calls on the present guest fail with.
  };

  struct CheckpointOptions {
    v1::Snapshot::Cause cause;
    Guest::Patience patience = Guest::Patience::kFull;
    // More for the same commit. It may change the snapshot before that is put on record.
    std::function<Status(SessionChange&, v1::Snapshot&, const records::CommandTable&)> edit;
    std::optional<Handover> handover;
  };

  // session.cc

  Identity identity() const { return {id_, name_}; }
  StatusOr<Turn> TakeTurn();

  // Runs `edit`, commits it and runs `then`, all under mutex_. If `guest` is given, only while that
  // is the guest.
  Status Commit(const Edit& edit, const std::shared_ptr<Guest>& guest = nullptr,
                const std::optional<Handover>& handover = std::nullopt,
                const std::function<void()>& then = {});

  // For a guest that has gone whether or not the store can take the news.
  void CommitLoss(const std::shared_ptr<Guest>& guest, std::string_view cause, const Edit& edit,
                  const Status& reason);

  StatusOr<records::CommandTable> CommandsAt(const std::string& snapshot_id) const;
  static std::set<std::string> RunningIn(const records::CommandTable& table);

  // session_lifecycle.cc. These need the turn.

  Lease HoldOffUsers();
  Status PauseGuest(const std::shared_ptr<Guest>& guest, v1::Session::PauseReason reason,
                    const Request& request);
  Status StartFromHead(std::string_view detail, const Request& request);
  StatusOr<Lease> SaveBeforeLeaving(const std::shared_ptr<Guest>& guest, Guest::Patience patience);
  Status CheckMayStart(const Caller& caller);
  void RecordLostCommands(SessionChange& change, Guest* guest, std::string_view cause);
  static void RecordAsLost(SessionChange& change, records::CommandTable table,
                           std::string_view cause);

  // session_removal.cc

  // Returns false, and does nothing, if it has no guest with anything to save.
  StatusOr<bool> RemoveWithSnapshot(const Request& request);

  // session_snapshots.cc. These need the turn.

  StatusOr<v1::Snapshot> Checkpoint(const std::shared_ptr<Guest>& guest,
                                    const CheckpointOptions& options);
  Status SettleAll(const std::shared_ptr<Guest>& guest);
  void Claim(SessionChange& change, v1::Snapshot& snapshot, v1::Snapshot::Cause cause) const;
  Endings PendingEndings() const;
  void Publish(Guest& guest, const Endings& endings, const std::vector<records::Command>& ended);

  // session_sharing.cc

  Status OwnInTurn(const Caller& caller);
  Status RemoveReleased(const Request& request);

  // session_upkeep.cc

  void Watch(const std::shared_ptr<Guest>& guest);
  enum class Chore { kNone, kSettle, kPause, kPauseForQuota, kSnapshot, kSaveDisk };
  bool IdleLocked() const;
  Chore DueChore(Guest& guest);
  Status DoChore(const std::shared_ptr<Guest>& guest);

  Context& context_;
  const std::string id_;
  const std::string name_;
  const std::string tenant_;
  const bool throw_away_;
  std::atomic<int> removers_ = 0;  // Calls that wait for its last snapshot.

  // Held to capture, start or replace the guest, which takes long. Taken before mutex_.
  std::timed_mutex turn_;

  mutable std::mutex mutex_;
  mutable std::condition_variable committed_;
  records::Session record_;
  std::shared_ptr<Guest> guest_;
  Endings endings_;          // Of guest_.
  bool leaving_ = false;     // The turn's holder is about to end guest_.
  bool saved_ = false;       // And has saved it, and keeps it frozen.
  bool uncaptured_ = false;  // A step has ended since the latest snapshot.
  size_t users_ = 0;         // Holders of a Use.
  Deadline last_use_;        // When it was last known not to be idle.
  Deadline last_snapshot_;
  bool quiet_ = false;  // No process has run since before the latest snapshot.

  const std::unique_ptr<SessionPolicy> policy_;
  const std::unique_ptr<SessionNetwork> network_;
};

// A record as clients should see it when no object stands for it: RUNNING then means that the
// daemon died.
v1::Session DescribeStored(const records::Session& record);

// What a call that would change a removed session fails with.
Status Removed(const v1::Session& session);

// Turns a released session into an imported one, which has no name and no policy in force.
Status MakeReadOnly(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                    records::Session& record);

// NOT_PERMITTED if an admin has paused the session, and the caller is an agent.
Status CheckNotPausedAgainst(const Caller& caller, const v1::Session& session);

// Refuses a throw-away copy what would keep its state or outlast it.
Status CheckNotThrowAway(const v1::Session& session);

}  // namespace snapvm::server
