#include "vmm/guest/command.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string>
#include <utility>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::guest {
namespace {

// How often a call that is held up looks whether the daemon still wants it.
constexpr std::chrono::milliseconds kAbandonCheckInterval{200};

Status HasEnded() { return Error(api::COMMAND_CLOSED, "the command has ended"); }
Status InputClosed() { return Error(api::COMMAND_CLOSED, "the command's input is closed"); }

// Call it under no lock, so that signals need not wait for the channel.
Status CheckNotAbandoned(Call& call) {
  return call.Abandoned() ? absl::CancelledError("the call was abandoned") : OkStatus();
}

}  // namespace

void Command::Started(Controls controls) {
  const MutexLock lock(mutex_);
  controls_ = std::move(controls);
  if (abandoned_) controls_.input.reset();
  changed_.notify_all();
}

void Command::Ended() {
  const MutexLock lock(mutex_);
  ended_ = true;
  controls_ = {.pid = controls_.pid};
  changed_.notify_all();
}

std::optional<pid_t> Command::AwaitStart() {
  MutexLock lock(mutex_);
  changed_.wait(
      lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return ended_ || controls_.pid != 0; });
  return controls_.pid != 0 ? std::optional(controls_.pid) : std::nullopt;
}

bool Command::killed() {
  const MutexLock lock(mutex_);
  return killed_;
}

void Command::Abandon() {
  output_.Discard();
  const MutexLock lock(mutex_);
  abandoned_ = true;
  controls_.input.reset();
}

Status Command::AwaitStartOrEnd(Call& call) {
  while (true) {
    MutexLock lock(mutex_);
    if (changed_.wait_for(lock, kAbandonCheckInterval, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return ended_ || controls_.pid != 0;
        })) {
      return OkStatus();
    }
    lock.unlock();
    RETURN_IF_ERROR(CheckNotAbandoned(call));
  }
}

Status Command::WriteInput(const v1::WriteInput& request, Call& call) {
  while (!input_mutex_.TryLockFor(kAbandonCheckInterval)) RETURN_IF_ERROR(CheckNotAbandoned(call));
  Status written = WriteInputLocked(request, call);
  input_mutex_.Unlock();
  return written;
}

Status Command::WriteInputLocked(const v1::WriteInput& request, Call& call) {
  std::string_view data = request.data();
  if (request.has_offset()) {
    if (request.offset() > input_bytes_) {
      return Error(api::INVALID_REQUEST, Cat("the command has had ", input_bytes_,
                                             " bytes of input, not ", request.offset()));
    }
    data.remove_prefix(std::min<uint64_t>(data.size(), input_bytes_ - request.offset()));
    // A retry of a call that succeeded does so again, whatever has become of the command.
    if (data.empty() && (request.close() ? input_closed_ : !request.data().empty())) {
      return OkStatus();
    }
  }
  RETURN_IF_ERROR(AwaitStartOrEnd(call));
  if (const MutexLock lock(mutex_); !controls_.input) return ended_ ? HasEnded() : InputClosed();
  while (!data.empty()) {
    ASSIGN_OR_RETURN(const size_t put, WriteSome(data, call));
    input_bytes_ += put;
    input_in_mid_line_ = data[put - 1] != '\n' && data[put - 1] != '\r';
    // A terminal can be typed on after its end-of-file character.
    input_closed_ = false;
    data.remove_prefix(put);
  }
  return request.close() ? CloseInput(call) : OkStatus();
}

StatusOr<size_t> Command::WriteSome(std::string_view data, Call& call) {
  while (true) {
    MutexLock lock(mutex_);
    const std::shared_ptr<Fd> input = controls_.input;
    if (!input) return ended_ ? HasEnded() : InputClosed();
    const ssize_t put = write(input->get(), data.data(), data.size());
    if (put > 0) return static_cast<size_t>(put);
    if (errno == EPIPE || errno == EIO) return InputClosed();
    if (errno != EAGAIN && errno != EINTR) return ErrnoError("write the command's input");
    lock.unlock();
    WaitFor(input->get(), POLLOUT, After(kAbandonCheckInterval)).IgnoreError();
    RETURN_IF_ERROR(CheckNotAbandoned(call));
  }
}

Status Command::CloseInput(Call& call) {
  MutexLock lock(mutex_);
  if (controls_.terminal && controls_.input) {
    termios modes{};
    if (tcgetattr(controls_.input->get(), &modes) != 0) return ErrnoError("ask the terminal");
    lock.unlock();
    const std::string end_of_file(1, static_cast<char>(modes.c_cc[VEOF]));
    // In the middle of a line, the first only hands over what has been typed.
    if (std::exchange(input_in_mid_line_, false) && (modes.c_lflag & ICANON) != 0) {
      RETURN_IF_ERROR(WriteSome(end_of_file, call).status());
    }
    RETURN_IF_ERROR(WriteSome(end_of_file, call).status());
  } else {
    controls_.input.reset();
    lock.unlock();
  }
  input_closed_ = true;
  return OkStatus();
}

Status Command::Resize(const api::TerminalSize& size, Call& call) {
  RETURN_IF_ERROR(AwaitStartOrEnd(call));
  const MutexLock lock(mutex_);
  if (ended_) return HasEnded();
  if (!controls_.terminal || !controls_.input) {
    return Error(api::INVALID_REQUEST, "the command has no terminal");
  }
  return SetTerminalSize(controls_.input->get(), size);
}

Status Command::Signal(int signal, Call& call) {
  if (signal < 1 || signal >= NSIG) {
    return Error(api::INVALID_REQUEST, Cat("there is no signal ", signal, "; use 1 to 64"));
  }
  RETURN_IF_ERROR(AwaitStartOrEnd(call));
  const MutexLock lock(mutex_);
  if (ended_) return HasEnded();
  killed_ |= signal == SIGKILL;
  if (controls_.on_signal) {
    controls_.on_signal(signal);
  } else if (signal == SIGKILL) {
    controls_.cgroup->Kill();
    // Root can move a process out of its cgroup.
    kill(controls_.pid, SIGKILL);
  } else {
    kill(-controls_.pid, signal);
  }
  return OkStatus();
}

Status SetTerminalSize(int terminal, const api::TerminalSize& size) {
  const winsize window{static_cast<uint16_t>(std::clamp(size.rows(), 1U, 0xffffU)),
                       static_cast<uint16_t>(std::clamp(size.columns(), 1U, 0xffffU))};
  if (ioctl(terminal, TIOCSWINSZ, &window) != 0) return ErrnoError("resize the terminal");
  return OkStatus();
}

}  // namespace snapvm::guest
