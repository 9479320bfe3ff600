#include "clients/cli/run/console.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/text.h"
#include "clients/cli/follower.h"
#include "clients/cli/format.h"
#include "clients/cli/run/display.h"
#include "clients/cli/run/keyboard.h"
#include "clients/cli/run/past_output.h"
#include "clients/cli/signal_pipe.h"
#include "snapvm/policy.h"

namespace snapvm::cli {
namespace {

constexpr size_t kKeyboardReadBytes = 64 * kKiB;
// Past this much that the program has not taken, typing waits.
constexpr size_t kMaxQueuedBytes = 16 * kMiB;
// How long a program gets to notice another size, and keys get to arrive when the user leaves.
constexpr Duration kProgramGrace = std::chrono::seconds(2);
constexpr Duration kLeastRedrawTime = std::chrono::milliseconds(300);

// Output is copied on the calling thread, and keys and signals are read on a second. A third makes
// the calls that those lead to, so the user can leave however long they take.
class Console {
 public:
  Console(Client client, std::string session, Display& display)
      : client_(std::move(client)), session_(std::move(session)), display_(display) {}

  ~Console() { Stop(0); }

  StatusOr<FollowResult> Run(const FollowTarget& target) {
    ASSIGN_OR_RETURN(CommandHandle first,
                     target.start ? target.start(client_) : Rejoin(target.command));
    const std::string id = first.started().command().id();
    ASSIGN_OR_RETURN(signals_, SignalPipe::Create());
    RETURN_IF_ERROR(raw_mode_.Enter());
    std::shared_ptr<CommandHandle> command = Adopt(std::move(first));
    threads_.emplace_back([this] { MakeCalls(); });
    threads_.emplace_back([this] { ReadKeysAndSignals(); });
    while (true) {
      const StatusOr<v1::Exit> exit = CopyOutput(*command);
      if (const std::optional<int> status = left_with()) return FollowResult{.status = *status};
      if (exit.ok()) return FollowResult{exit->status(), *exit};
      const std::optional<v1::Command> rewound = FindRewound(client_, session_, id, exit.status());
      if (!rewound) return exit.status();
      display_.Notify({}, {RewoundNotice(exit.status())});
      ASSIGN_OR_RETURN(CommandHandle next, Rejoin(*rewound));
      command = Adopt(std::move(next));
    }
  }

 private:
  struct Call {
    std::function<void(CommandHandle&)> make;
    size_t bytes = 0;
  };

  StatusOr<CommandHandle> Rejoin(const v1::Command& command) {
    ASSIGN_OR_RETURN(PastOutput past, ReadPastOutput(client_, session_, command));
    v1::AttachRequest request;
    request.set_session(session_);
    request.set_command_id(command.id());
    request.set_output_offset(past.end);
    ASSIGN_OR_RETURN(CommandHandle handle, client_.Attach(request));
    display_.Replace(std::move(past.screen));
    must_redraw_ = display_.full_screen();
    return handle;
  }

  std::shared_ptr<CommandHandle> Adopt(CommandHandle handle) {
    auto command = std::make_shared<CommandHandle>(std::move(handle));
    {
      const MutexLock lock(mutex_);
      if (command_) command_->Cancel();
      command_ = command;
      if (left_with_) command->Cancel();
    }
    Resize(std::exchange(must_redraw_, false));
    return command;
  }

  StatusOr<v1::Exit> CopyOutput(CommandHandle& command) {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, command.Next());
      if (!update) return absl::InternalError("the command's updates stopped before its end");
      if (update->has_ended()) return update->ended().command().exit();
      if (!display_.Write(update->output().data()).ok()) Stop(128 + SIGHUP);
      const MutexLock lock(mutex_);
      ++outputs_;
      changed_.notify_all();
    }
  }

  void ReadKeysAndSignals() {
    std::string buffer(kKeyboardReadBytes, '\0');
    int last_signal = 0;
    while (!left_with()) {
      pollfd entries[] = {{signals_->fd(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
      if (poll(entries, 2, -1) <= 0) continue;
      if (entries[0].revents == 0) {
        const size_t got = ReadSome(STDIN_FILENO, buffer).value_or(0);
        if (got == 0) return Stop(128 + SIGHUP);
        TakeKeys({buffer.data(), got});
      } else if (const int signal = signals_->Take(); signal == SIGWINCH) {
        Resize(/*redraw=*/false);
      } else if ((signal == SIGINT || signal == SIGTERM || signal == SIGQUIT) &&
                 std::exchange(last_signal, signal) != signal) {
        Enqueue({[signal](CommandHandle& command) { command.Signal(signal).IgnoreError(); }});
      } else {
        Stop(128 + signal);
      }
    }
  }

  void TakeKeys(std::string_view typed) {
    if (in_menu_) return TakeMenuKey(typed);
    const Keys keys = keyboard_.Take(typed);
    Type(keys.for_program);
    if (keys.detach) return Detach();
    if (!keys.menu) return;
    in_menu_ = true;
    display_.OpenMenu();
    // Only leaving is safe to choose before the menu has been seen.
    if (keys.after_menu_key == "d" || keys.after_menu_key == std::string{kMenuKey}) {
      TakeMenuKey(keys.after_menu_key);
    }
  }

  // More than one byte at once is no key, but a paste or the answer to a query of the program's.
  void TakeMenuKey(std::string_view typed) {
    if (typed.size() != 1) return;
    const char key = typed[0];
    if (key == 'd') return Detach();
    in_menu_ = false;
    const Waiting shown = display_.CloseMenu();
    if (key == kMenuKey) Type(std::string(typed));
    if (key == 'r' && shown.turn_held) Release();
    if ((key == 'a' || key == 's' || key == 'x') && !shown.approvals.empty()) {
      v1::DecideApprovalRequest request;
      request.set_id(shown.approvals.front().id());
      request.set_decision(key == 'x' ? v1::Approval::REJECTED : v1::Approval::APPROVED);
      request.set_scope(key == 's' ? v1::Approval::SESSION : v1::Approval::ONCE);
      Enqueue({[this, request](CommandHandle&) {
        Report(PolicyClient(client_).DecideApproval(request).status());
      }});
    }
    if (display_.on_alternate_screen()) Resize(/*redraw=*/true);
  }

  void Release() {
    v1::ResumeSessionRequest request;
    request.set_session(session_);
    Enqueue({[this, request](CommandHandle&) { Report(client_.ResumeSession(request).status()); }});
  }

  void Report(const Status& status) {
    if (!status.ok()) display_.Notify({Printable(ToStd(status.message()))});
  }

  void Type(std::string keys) {
    if (keys.empty()) return;
    const size_t bytes = keys.size();
    Enqueue({[this, keys = std::move(keys)](CommandHandle& command) {
               // Whatever else makes this fail also ends the command's updates.
               const Status status = command.WriteInput(keys);
               if (absl::IsPermissionDenied(status)) Report(status);
             },
             bytes});
  }

  // A program redraws all only if its size has changed, so for that it is changed twice.
  void Resize(bool redraw) {
    Enqueue({[this, redraw](CommandHandle& command) {
      v1::TerminalSize other = CurrentTerminalSize();
      other.set_columns(other.columns() > 1 ? other.columns() - 1 : 2);
      const uint64_t before = outputs_;
      if (redraw && command.ResizeTerminal(other).ok()) {
        std::this_thread::sleep_for(kLeastRedrawTime);
        MutexLock lock(mutex_);
        changed_.wait_for(lock, kProgramGrace - kLeastRedrawTime,
                          [&] { return outputs_ != before; });
      }
      command.ResizeTerminal(CurrentTerminalSize()).IgnoreError();
    }});
  }

  void Enqueue(Call call) {
    MutexLock lock(mutex_);
    changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return left_with_ || queued_bytes_ < kMaxQueuedBytes;
    });
    queued_bytes_ += sizeof call + call.bytes;
    calls_.push_back(std::move(call));
    changed_.notify_all();
  }

  void MakeCalls() {
    MutexLock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return left_with_ || !calls_.empty();
      });
      if (left_with_) return;
      const Call call = std::move(calls_.front());
      calls_.pop_front();
      const std::shared_ptr<CommandHandle> command = command_;
      lock.unlock();
      call.make(*command);
      lock.lock();
      queued_bytes_ -= sizeof call + call.bytes;
      changed_.notify_all();
    }
  }

  void Detach() {
    MutexLock lock(mutex_);
    changed_.wait_for(lock, kProgramGrace, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return queued_bytes_ == 0;
    });
    lock.unlock();
    Stop(0);
  }

  void Stop(int status) {
    {
      const MutexLock lock(mutex_);
      if (!left_with_) left_with_ = status;
      if (command_) command_->Cancel();
      changed_.notify_all();
    }
    if (signals_) signals_->Close();
    display_.CloseMenu();
  }

  std::optional<int> left_with() {
    const MutexLock lock(mutex_);
    return left_with_;
  }

  const Client client_;
  const std::string session_;
  Display& display_;
  std::unique_ptr<SignalPipe> signals_;  // Set before there is a second thread.
  RawMode raw_mode_;
  std::atomic<uint64_t> outputs_ = 0;

  bool must_redraw_ = false;  // The output thread's.

  // The keyboard thread's.
  Keyboard keyboard_;
  bool in_menu_ = false;

  Mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<CommandHandle> command_ ABSL_GUARDED_BY(mutex_);
  std::deque<Call> calls_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;       // With the call that is being made.
  std::optional<int> left_with_ ABSL_GUARDED_BY(mutex_);  // The exit status.

  std::vector<std::jthread> threads_;  // Last, so that they end before what they use.
};

}  // namespace

std::optional<v1::Command> FindRewound(const Client& client, const std::string& session,
                                       const std::string& id, const Status& failure) {
  if (ReasonOf(failure) != v1::STEP_INTERRUPTED) return std::nullopt;
  v1::ListCommandsRequest request;
  request.set_session(session);
  const StatusOr<std::vector<v1::Command>> commands = client.ListCommands(request);
  if (!commands.ok()) return std::nullopt;
  for (const v1::Command& command : *commands) {
    if (command.id() == id && command.exit().cause() != v1::Exit::LOST) return command;
  }
  return std::nullopt;
}

std::string RewoundNotice(const Status& failure) {
  return Printable(ToStd(failure.message())) + "; its command goes on from the snapshot";
}

StatusOr<FollowResult> JoinTerminal(ClientOptions options, const FollowTarget& target) {
  Display display(STDOUT_FILENO, target.session.name());
  ASSIGN_OR_RETURN(const Client quiet, Client::Create(options));
  options.on_retry = [&display](const Status& cause) {
    display.Notify({Cat(Printable(ToStd(cause.message())), "; waiting for it")});
  };
  ASSIGN_OR_RETURN(Client client, Client::Create(std::move(options)));
  SessionWatcher watcher(quiet, target.session, target.expected_refusals,
                         std::bind_front(&Display::Notify, &display));
  StatusOr<FollowResult> result =
      Console(std::move(client), target.session.name(), display).Run(target);
  if (result.ok() && result->exit) watcher.CatchUp();
  for (const std::string& line : display.Leave()) PrintNotice(line);
  if (result.ok() && result->exit && !result->exit->detail().empty()) {
    PrintNotice(result->exit->detail());
  }
  return result;
}

}  // namespace snapvm::cli
