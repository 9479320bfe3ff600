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
  const std::lock_guard lock(mutex_);
  if (restored_ || saved_) return OkStatus();
  termios mode{};
  if (tcgetattr(STDIN_FILENO, &mode) != 0) return ErrnoError("read the terminal's mode");
  saved_ = mode;
  cfmakeraw(&mode);
  if (tcsetattr(STDIN_FILENO, TCSANOW, &mode) != 0) return ErrnoError("set the terminal's mode");
  return OkStatus();
}

void RawMode::Restore() {
  const std::lock_guard lock(mutex_);
  if (saved_ && !restored_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
  restored_ = true;
}

std::string DetachKeys::Filter(std::string_view typed) {
  std::string passed;
  for (const char key : typed) {
    if (state_ == State::kTilde && key == '.') state_ = State::kSeen;
    if (state_ == State::kSeen) break;
    if (state_ == State::kLineStart && key == '~') {
      state_ = State::kTilde;
      continue;
    }
    if (state_ == State::kTilde && key != '~') passed += '~';
    passed += key;
    state_ = key == '\r' || key == '\n' ? State::kLineStart : State::kInLine;
  }
  return passed;
}

}  // namespace snapvm::cli
