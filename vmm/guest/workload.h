// The workload is every process that commands start. It lives in one cgroup, which limits what it
// can take from the agent and freezes it for snapshots. Each command has a cgroup within that,
// and so has each container that a command starts.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/mutex.h"

namespace snapvm::guest {

class Workload;

// The processes of one command, however they detach themselves. Its const methods are thread-safe.
class Cgroup {
 public:
  struct Shortages {
    bool memory = false;
    bool processes = false;
  };

  struct Usage {
    Duration cpu_time{};
    uint64_t peak_memory_bytes = 0;  // 0 before Linux 5.19.
  };

  // `cpu_time` is what earlier commands used in it.
  Cgroup(Workload& workload, std::string name, Fd directory, Duration cpu_time)
      : workload_(workload),
        name_(std::move(name)),
        directory_(std::move(directory)),
        cpu_time_(cpu_time) {}
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;

  // Processes that are still inside go on, and the cgroup is removed after them.
  ~Cgroup();

  int fd() const { return directory_.get(); }

  Status Adopt(pid_t pid) const;
  std::vector<pid_t> Processes() const;

  // Kills all its processes, without waiting.
  void Kill() const;

  // Waits for the end of all its processes. False if the deadline came first.
  bool AwaitEmpty(Deadline deadline) const;

  // What has run out since the last call.
  Shortages TakeShortages();

  // The CPU time since the last call, and the peak since the cgroup was made.
  Usage TakeUsage();

  // Keeps a later command from being given this cgroup.
  void MarkNotReusable() { not_reusable_ = true; }
  bool reusable() const { return !not_reusable_; }

 private:
  Workload& workload_;
  const std::string name_;
  Fd directory_;
  Duration cpu_time_;
  uint64_t oom_kills_ = 0;
  uint64_t refused_forks_ = 0;
  bool not_reusable_ = false;
};

// Thread-safe. It must outlive its cgroups.
class Workload {
 public:
  struct Limits {
    uint64_t memory_bytes = 0;
    uint64_t processes = 0;
  };

  struct Member {
    std::string cgroup;
    pid_t pid = 0;
  };

  // Sets its limits from the guest's memory. The process must have only one thread.
  static StatusOr<std::unique_ptr<Workload>> Create();

  Workload(Fd directory, Limits command_limits);

  int fd() const { return directory_.get(); }
  const Limits& command_limits() const { return command_limits_; }

  StatusOr<std::unique_ptr<Cgroup>> MakeCgroup();

  // Removes the cgroups of ended commands that have since emptied.
  void RemoveEmptyCgroups();

  bool HasProcesses() const;
  std::vector<Member> Members() const;

  // Kills the process, and has its command report a shortage of memory.
  void KillForMemory(const Member& member);

  // Freezes all processes, present and future, until every freeze has been thawed. Returns an id
  // for Thaw.
  StatusOr<uint64_t> Freeze();

  // Waits, briefly, until they have stopped. One that is still in the kernel then stops before it
  // runs code of its own again.
  void AwaitFrozen() const;

  // Does nothing for a freeze that has ended already.
  Status Thaw(uint64_t freeze_id);
  Status ThawAll();

 private:
  friend class Cgroup;

  struct Spare {
    std::string name;
    Fd directory;
    Duration cpu_time;
  };

  void OpenReserveIfNeeded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(cgroups_mutex_);
  void Retire(Spare cgroup, bool reusable);
  bool TakeKilledForMemory(const std::string& name);
  uint64_t State(std::string_view key) const;
  Status SetFrozen(bool frozen) const;

  const Fd directory_;
  const Fd events_;
  const Fd freeze_;
  const Limits command_limits_;

  Mutex cgroups_mutex_;
  uint64_t last_cgroup_ ABSL_GUARDED_BY(cgroups_mutex_) = 0;
  bool reserve_open_ ABSL_GUARDED_BY(cgroups_mutex_) = false;
  std::vector<Spare> spares_ ABSL_GUARDED_BY(cgroups_mutex_);
  std::vector<std::string> retired_ ABSL_GUARDED_BY(cgroups_mutex_);
  // Every command's cgroup that exists, and whether KillForMemory has killed in it since
  // TakeKilledForMemory.
  std::map<std::string, bool> killed_for_memory_ ABSL_GUARDED_BY(cgroups_mutex_);

  Mutex freezes_mutex_;
  uint64_t last_freeze_ ABSL_GUARDED_BY(freezes_mutex_) = 0;
  std::set<uint64_t> freezes_ ABSL_GUARDED_BY(freezes_mutex_);
};

}  // namespace snapvm::guest
