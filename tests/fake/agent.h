// The inside of one fake VM: its state, the agent's end of the channel, and their threads.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "tests/fake/state.h"
#include "vmm/guest/call.h"
#include "vmm/vm.h"

namespace snapvm::fake {

// What an agent shares with the test. Its methods are called under the agent's mutex.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void OnRun(const std::string& command) = 0;
  virtual bool IsHeld(const std::string& command) = 0;
};

// Thread-safe. It never calls the daemon's code, nor uses a stream, under its mutex.
class Agent {
 public:
  // Commands stay frozen until the first Activate.
  Agent(State state, Fd socket, std::shared_ptr<vmm::Disk> disk, uint64_t disk_bytes,
        Observer& observer);

  // Returns once its threads have ended, and it has let go of the disk. Call it once, last.
  void Shutdown();

  // The first reason stays. Never waits.
  void End(const std::string& reason);
  StatusOr<std::string> WaitForEnd(Deadline deadline);

  // Calls `work` with the serialised state, while nothing runs. UNAVAILABLE if it has ended.
  Status WhileStopped(const std::function<Status(std::string)>& work);

  // For FakeVmm.
  bool IsLive();
  bool IsNamed(std::string_view name);
  void SetDelay(Duration delay);
  void Wake();
  std::optional<std::string> ReadFile(const std::string& path);

 private:
  using Call = guest::ListenableCall;
  using Request = guest::v1::Request;
  using Work = std::function<Status(Call&)>;

  // The latest call to follow a command, and what has come of its inputs.
  struct Follower {
    uint64_t number = 0;
    bool finished = false;
    Status abandoned;
  };

  // Waits until the VM runs and `ready` holds. UNAVAILABLE if it ends first.
  Status Await(MutexLock& lock, const std::function<bool()>& ready = {},
               Deadline deadline = kNoDeadline) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t Uptime() const;

  void RunCommands();
  void AcceptCalls();

  // The part of a call that keeps its order among the others. Returns the rest, if there is any.
  StatusOr<Work> Admit(const Request& request, Call& call);
  StatusOr<Command*> FindCommand(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Activate(const guest::v1::Activate& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status Signal(const guest::v1::Signal& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Status Sync();
  Status Freeze(uint64_t number, Call& call);
  Status Follow(const std::string& id, uint64_t offset, Call& call);
  Status WriteInput(const guest::v1::WriteInput& request, Call& call);

  // In file_calls.cc.
  Status ServeFileCall(const Request& request, Call& call);

  Observer& observer_;
  const uint64_t disk_bytes_;
  const Deadline boot_time_;
  const std::unique_ptr<vmm::GuestChannel> channel_;
  std::shared_ptr<vmm::Disk> disk_;  // For the thread that set `syncing_`.
  std::string on_disk_;              // Likewise.

  Mutex mutex_;
  std::condition_variable changed_;
  State state_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> end_reason_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  bool syncing_ ABSL_GUARDED_BY(mutex_) = false;
  Duration delay_ ABSL_GUARDED_BY(mutex_){};
  std::string directory_ ABSL_GUARDED_BY(mutex_) = "/root";
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<uint64_t> freezes_ ABSL_GUARDED_BY(mutex_) = {0};
  std::map<std::string, Follower> followers_ ABSL_GUARDED_BY(mutex_);

  std::thread runner_;
  std::thread acceptor_;
};

}  // namespace snapvm::fake
