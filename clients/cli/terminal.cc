#include "clients/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace snapvm::cli {

WindowSize CurrentWindowSize() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0) {
      return {size.ws_row, size.ws_col};
    }
  }
  return {};
}

Status RawMode::Enter() {
  const MutexLock lock(mutex_);
  if (restored_ || saved_) return OkStatus();
  termios mode{};
  if (tcgetattr(STDIN_FILENO, &mode) != 0) return ErrnoError("read the terminal's mode");
  saved_ = mode;
  cfmakeraw(&mode);
  if (tcsetattr(STDIN_FILENO, TCSANOW, &mode) != 0) return ErrnoError("set the terminal's mode");
  return OkStatus();
}

void RawMode::Restore() {
  const MutexLock lock(mutex_);
  if (saved_ && !restored_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
  restored_ = true;
}

DetachKeys::State DetachKeys::After(char key) const {
  if (state_ == State::kSeen || (state_ == State::kTilde && key == '.')) return State::kSeen;
  if (key == '\r' || key == '\n') return State::kLineStart;
  if (state_ == State::kLineStart && key == '~') return State::kTilde;
  if (state_ == State::kLineStart && key == '\x1b') return State::kEscape;
  if (state_ == State::kEscape && key == '[') return State::kSequence;
  if (state_ == State::kSequence) return key >= '@' ? State::kLineStart : State::kSequence;
  return State::kInLine;
}

std::string DetachKeys::Filter(std::string_view typed) {
  std::string passed;
  for (const char key : typed) {
    const bool tilde_held = state_ == State::kTilde;
    state_ = After(key);
    if (state_ == State::kSeen || state_ == State::kTilde) continue;
    if (tilde_held && key != '~') passed += '~';
    passed += key;
  }
  return passed;
}

}  // namespace snapvm::cli
