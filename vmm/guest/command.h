// A command as the daemon's calls see it. The thread that runs it (job.h) keeps it up to date.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <optional>

#include "base/mutex.h"
#include "base/timed_mutex.h"
#include "vmm/guest/call.h"
#include "vmm/guest/output_log.h"
#include "vmm/guest/workload.h"

namespace snapvm::guest {

// Thread-safe.
class Command {
 public:
  // The ways to reach a running command.
  struct Controls {
    // Also its process group.
    pid_t pid = 0;
    // Must last until Ended.
    const Cgroup* cgroup = nullptr;
    // For a persistent shell, which must outlive its command: takes each signal in place of `pid`
    // and `cgroup`. It must not wait.
    std::function<void(int signal)> on_signal;
    // Non-blocking. Null if it takes no input.
    std::shared_ptr<Fd> input;
    // Whether `input` is the master of its terminal.
    bool terminal = false;
  };

  explicit Command(OutputBudget& budget) : output_(budget) {}

  OutputLog& output() { return output_; }

  void Started(Controls controls);

  // Once it cannot be reached any more. The daemon learns of it only from `output().End`.
  void Ended();

  // The process id, or nothing if it could not be started.
  std::optional<pid_t> AwaitStart();

  // Whether Signal has sent SIGKILL.
  bool killed();

  // The calls of agent.proto. Each waits for the command's start, and gives up if `call` does.
  Status WriteInput(const v1::WriteInput& request, Call& call);
  Status Resize(const api::TerminalSize& size, Call& call);
  Status Signal(int signal, Call& call);

  // For a command that nobody will follow: discards its output, and closes its input.
  void Abandon();

 private:
  // Returns once the command has started or ended.
  Status AwaitStartOrEnd(Call& call);
  Status WriteInputLocked(const v1::WriteInput& request, Call& call)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(input_mutex_);
  StatusOr<size_t> WriteSome(std::string_view data, Call& call)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(input_mutex_);
  Status CloseInput(Call& call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(input_mutex_);

  OutputLog output_;

  // Held for a whole WriteInput, so that two do not mix.
  TimedMutex input_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  uint64_t input_bytes_ ABSL_GUARDED_BY(input_mutex_) = 0;
  bool input_closed_ ABSL_GUARDED_BY(input_mutex_) = false;
  bool input_in_mid_line_ ABSL_GUARDED_BY(input_mutex_) = false;

  Mutex mutex_;
  std::condition_variable changed_;
  Controls controls_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool killed_ ABSL_GUARDED_BY(mutex_) = false;
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
};

Status SetTerminalSize(int terminal, const api::TerminalSize& size);

}  // namespace snapvm::guest
