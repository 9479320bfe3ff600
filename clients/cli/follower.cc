#include "clients/cli/follower.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <thread>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/blocked.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/output.h"
#include "clients/cli/signal_pipe.h"
#include "clients/cli/terminal.h"

namespace snapvm::cli {
namespace {

constexpr size_t kInputBytes = 256 * kKiB;
// timeout(1) signals its child and then its whole group. That is one signal, not a repeated one.
constexpr Duration kSameSignalWithin = std::chrono::milliseconds(100);
// How long a signal waits for a command that has not started yet.
constexpr Duration kStartGrace = std::chrono::seconds(10);
// How long a command may go on printing to a closed pipe, where its writes would have failed.
constexpr Duration kClosedOutputGrace = std::chrono::seconds(2);
constexpr Duration kEndOfInputInterval = std::chrono::seconds(1);

bool IsPassedOn(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

// Output is copied on the calling thread. Input, the watch for signals and their delivery have a
// thread each, because each of the others can block for any length of time.
class Follower {
 public:
  Follower(FollowOptions options, std::unique_ptr<SignalPipe> signals, Pipe stop)
      : options_(std::move(options)), signals_(std::move(signals)), stop_(std::move(stop)) {}

  ~Follower() {
    const MutexLock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    stop_.write.Reset();
    if (command_) command_->Cancel();
  }

  StatusOr<int> Run(const std::function<StatusOr<CommandHandle>()>& start) {
    threads_.emplace_back([this] { WatchSignals(); });
    ASSIGN_OR_RETURN(CommandHandle started, start());
    CommandHandle& command = Adopt(std::move(started));
    const v1::Command& info = command.started().command();
    if (options_.input && !info.open_input() && !info.terminal()) {
      return absl::FailedPreconditionError(
          Cat("command ", info.id(), " takes no input; it was started without -i"));
    }
    if (joined_) RETURN_IF_ERROR(raw_mode_.Enter());
    threads_.emplace_back([this, &command] { DeliverSignals(command); });
    if (options_.input || joined_) threads_.emplace_back([this, &command] { PassInput(command); });
    StatusOr<int> exit_status = CopyOutput(command);
    if (!exit_status.ok()) return Explain(exit_status.status(), info.id());
    return exit_status;
  }

 private:
  CommandHandle& Adopt(CommandHandle started) {
    const MutexLock lock(mutex_);
    const v1::Command& info = started.started().command();
    joined_ = options_.join_terminals && !options_.json && info.terminal() &&
              info.state() != v1::Command::ENDED && isatty(STDIN_FILENO) != 0;
    // The terminal may have another size than when the command began.
    if (joined_) pending_.push_back(SIGWINCH);
    return command_.emplace(std::move(started));
  }

  StatusOr<int> CopyOutput(CommandHandle& command) {
    v1::CommandUpdate first;
    *first.mutable_started() = command.started();
    RETURN_IF_ERROR(Show(first));
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, command.Next());
      if (!update) return 0;
      RETURN_IF_ERROR(Show(*update));
      if (!update->has_ended()) continue;
      const v1::Exit& exit = update->ended().command().exit();
      // As in a shell, the end of a pipeline's reader is no news.
      if (output_closed_ && exit.cause() == v1::Exit::SIGNALED) {
        return exit.signal() == SIGKILL ? 128 + SIGPIPE : exit.status();
      }
      raw_mode_.Restore();
      if (options_.on_ended) {
        options_.on_ended(update->ended().command());
      } else {
        const v1::NetworkUse& use = update->ended().step().network();
        for (const std::string& line : DescribeBlocked(use, options_.session)) PrintNotice(line);
      }
      WarnIfUnsynced(update->ended().step());
      if (!exit.detail().empty()) PrintNotice(exit.detail());
      return exit.status();
    }
  }

  Status Show(const v1::CommandUpdate& update) {
    Status written;
    if (options_.json) {
      written = PrintJson(update);
    } else if (update.has_gap()) {
      PrintNotice(Cat(update.gap().size_bytes(), " bytes of output, from offset ",
                      update.gap().offset(), ", are not on record"));
    } else if (update.output().stream() == v1::Output::STDERR) {
      written = Annotate(WriteAll(STDERR_FILENO, update.output().data()), "standard error");
    } else {
      written = Print(update.output().data());
    }
    if (update.has_output()) offset_ = update.output().offset() + update.output().data().size();
    const int error = ErrnoOf(written);
    const bool closed = error == EPIPE || error == ECONNRESET || (error == EIO && joined_);
    if (!closed || !(options_.signals || joined_)) return written;
    if (!output_closed_) {
      output_closed_ = true;
      kill_at_ = After(kClosedOutputGrace);
      Enqueue(error == EIO ? SIGHUP : SIGPIPE);
    } else if (update.has_output() && Clock::now() >= kill_at_) {
      kill_at_ = kNoDeadline;
      Enqueue(SIGKILL);
    }
    return OkStatus();
  }

  Status Explain(const Status& failure, const std::string& id) {
    const MutexLock lock(mutex_);
    const Status& cause = input_failure_.ok() ? failure : input_failure_;
    if (options_.in_throwaway_copy) return cause;
    if (ErrnoOf(cause) != 0 && ErrnoOf(cause) != EPIPE) {
      return {cause.code(), Cat(cause.message(), "; command ", id, " was left to run")};
    }
    const v1::ErrorReason reason = ReasonOf(cause);
    if (reason != v1::SESSION_PAUSED && reason != v1::DAEMON_UNAVAILABLE) return cause;
    return {cause.code(), Cat(cause.message(), "; then follow the command with: snapctl attach ",
                              options_.session, " ", id, " --offset ", offset_)};
  }

  // True if `fd` can be read; false at the deadline, or when the follower stops.
  bool AwaitReadable(int fd, Deadline deadline = kNoDeadline) const {
    pollfd entries[] = {{fd, POLLIN, 0}, {stop_.read.get(), POLLIN, 0}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    const int timeout_ms = deadline == kNoDeadline ? -1 : std::max<int>(0, left.count());
    return TEMP_FAILURE_RETRY(poll(entries, 2, timeout_ms)) > 0 && entries[1].revents == 0;
  }

  void PassInput(CommandHandle& command) {
    const Status status = CopyInput(command);
    const v1::ErrorReason reason = ReasonOf(status);
    if (status.ok() || reason == v1::COMMAND_CLOSED || reason == v1::COMMAND_NOT_FOUND) return;
    // Closing the input instead would pass off a part of it as the whole.
    const MutexLock lock(mutex_);
    input_failure_ = status;
    command.Cancel();
  }

  Status CopyInput(CommandHandle& command) {
    std::string buffer(kInputBytes, '\0');
    DetachKeys keys;
    while (AwaitReadable(STDIN_FILENO)) {
      const StatusOr<size_t> got = ReadSome(STDIN_FILENO, buffer);
      // A terminal in raw mode ends only by hanging up, and SIGHUP tells the command of that.
      if (joined_ && got.value_or(0) == 0) break;
      if (!got.ok()) return Annotate(got.status(), "standard input");
      if (*got == 0) return EndInput(command);
      const std::string_view data(buffer.data(), *got);
      if (!joined_) {
        RETURN_IF_ERROR(command.WriteInput(data));
        continue;
      }
      // Keys that are typed while the daemon is away are lost, and the terminal is not.
      Status written = command.WriteInput(keys.Filter(data));
      if (keys.seen()) ExitProcess(0);
      if (!written.ok() && ReasonOf(written) != v1::DAEMON_UNAVAILABLE) return written;
    }
    return OkStatus();
  }

  // A terminal's input has no lasting end, only a key for it, which is lost if it comes before the
  // reader has set up the terminal.
  Status EndInput(CommandHandle& command) {
    const auto stopping = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopping_; };
    while (true) {
      RETURN_IF_ERROR(command.CloseInput());
      if (!command.started().command().terminal()) return OkStatus();
      MutexLock lock(mutex_);
      if (changed_.wait_for(lock, kEndOfInputInterval, stopping)) return OkStatus();
    }
  }

  void WatchSignals() {
    int last = 0;
    Deadline repeat_from;
    Deadline start_by = kNoDeadline;
    while (true) {
      const int signal = AwaitReadable(signals_->fd(), start_by) ? signals_->Take() : 0;
      MutexLock lock(mutex_);
      if (stopping_) return;
      const bool started = command_.has_value();
      const bool passes =
          (options_.signals || joined_) && !(signal == SIGHUP && options_.leave_on_hang_up);
      lock.unlock();
      if (signal == 0) {
        if (!started && last != 0) ExitProcess(128 + last);
        start_by = kNoDeadline;
      } else if (signal == SIGWINCH) {
        Enqueue(signal);
      } else if (signal != last || Clock::now() >= repeat_from) {
        // A closing terminal sends SIGHUP more than once, and means the command each time.
        const bool repeated = signal == last && signal != SIGHUP;
        if (!passes || !IsPassedOn(signal) || repeated) ExitProcess(128 + signal);
        Enqueue(signal == SIGTERM && options_.hang_up_on_term ? SIGHUP : signal);
        last = signal;
        repeat_from = After(kSameSignalWithin);
        if (!started) start_by = After(kStartGrace);
      }
    }
  }

  void Enqueue(int signal) {
    const MutexLock lock(mutex_);
    if (std::find(pending_.begin(), pending_.end(), signal) == pending_.end()) {
      pending_.push_back(signal);
    }
    changed_.notify_all();
  }

  void DeliverSignals(CommandHandle& command) {
    while (true) {
      MutexLock lock(mutex_);
      changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return stopping_ || !pending_.empty();
      });
      if (stopping_) return;
      const int signal = pending_.front();
      pending_.pop_front();
      lock.unlock();
      // Whatever makes these fail also ends the command or its updates, and is reported there.
      if (signal != SIGWINCH) {
        command.Signal(signal).IgnoreError();
      } else if (joined_) {
        command.ResizeTerminal(CurrentTerminalSize()).IgnoreError();
      }
    }
  }

  // Ends the process from a thread that cannot wait for the one that copies output.
  [[noreturn]] void ExitProcess(int exit_status) {
    raw_mode_.Restore();
    const MutexLock lock(mutex_);
    if (joined_) WriteAll(STDERR_FILENO, "\n").IgnoreError();
    // Not into a full pipe, which may be what the user is trying to get away from.
    const bool can_remark =
        !options_.in_throwaway_copy && WaitFor(STDERR_FILENO, POLLOUT, Clock::now()).ok();
    if (can_remark && command_ && (options_.signals || joined_)) {
      const std::string& id = command_->started().command().id();
      PrintNotice(Cat("command ", id, " keeps running; go back with 'snapctl attach ",
                      options_.session, " ", id, "', or end it with 'snapctl kill -s KILL ",
                      options_.session, " ", id, "'"));
    } else if (can_remark && options_.signals) {
      PrintNotice(
          Cat("the command had not started, but may yet; see 'snapctl ps ", options_.session, "'"));
    }
    std::_Exit(exit_status);
  }

  const FollowOptions options_;
  const std::unique_ptr<SignalPipe> signals_;
  Pipe stop_;  // Its write end is closed to stop the threads.
  RawMode raw_mode_;

  // The output thread's.
  uint64_t offset_ = options_.output_offset;
  bool output_closed_ = false;
  Deadline kill_at_;

  // Whether the two terminals are joined. Set once, with `command_`.
  std::atomic<bool> joined_ = false;

  Mutex mutex_;
  std::condition_variable changed_;
  std::optional<CommandHandle> command_ ABSL_GUARDED_BY(mutex_);  // Set once, by the output thread.
  std::deque<int> pending_
      ABSL_GUARDED_BY(mutex_);  // Signals to deliver; SIGWINCH stands for a new size.
  Status input_failure_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::vector<std::jthread> threads_;  // Last, so that they end before what they use.
};

}  // namespace

v1::TerminalSize CurrentTerminalSize() {
  const WindowSize window = CurrentWindowSize();
  v1::TerminalSize size;
  size.set_rows(window.rows);
  size.set_columns(window.columns);
  return size;
}

StatusOr<int> FollowCommand(const FollowOptions& options,
                            const std::function<StatusOr<CommandHandle>()>& start) {
  ASSIGN_OR_RETURN(std::unique_ptr<SignalPipe> signals, SignalPipe::Create());
  ASSIGN_OR_RETURN(Pipe stop, MakePipe());
  return Follower(options, std::move(signals), std::move(stop)).Run(start);
}

}  // namespace snapvm::cli
