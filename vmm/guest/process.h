// Starting the workload's processes, and reaping them and every orphan.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "vmm/guest/system.h"
#include "vmm/guest/users.h"

namespace snapvm::guest {

// What to start, and in which surroundings.
struct Launch {
  // The first of these paths that can be run is.
  std::vector<std::string> programs;
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  // The first of these that can be entered is the working directory.
  std::vector<std::string> directories;
  User user;
  std::array<int, 3> stdio = {-1, -1, -1};
  // Makes stdio[0] the controlling terminal.
  bool terminal = false;
  int cgroup = -1;
};

struct LaunchFailure {
  enum class Stage { kCreate, kSetUp, kUser, kDirectory, kFind, kExecute };

  Stage stage = Stage::kCreate;
  int error = 0;
  // For kExecute, which of the programs exists and could not be run.
  size_t program = 0;
};

// A child, which leads a session and a process group of its own. Thread-safe.
class Process {
 public:
  // 0 until it has been started.
  pid_t pid() const { return pid_; }

  // As waitpid(2) gives it, once the process has ended.
  std::optional<int> wait_status() const;

  // Becomes readable at that moment.
  int ended_fd() const { return ended_.fd(); }

 private:
  friend class Reaper;

  std::atomic<pid_t> pid_ = 0;
  std::atomic<int> wait_status_ = -1;
  Event ended_;
};

// Thread-safe. SIGCHLD must be blocked in every thread.
class Reaper {
 public:
  // Returns once the program runs, which waits for a frozen cgroup to thaw. On failure, returns
  // null and fills in `failure`.
  std::shared_ptr<const Process> Spawn(const Launch& launch, LaunchFailure& failure);

  [[noreturn]] void ReapForever();

 private:
  Mutex mutex_;
  std::vector<std::shared_ptr<Process>> children_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::guest
