#include "vmm/guest/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <utility>

#include "base/text.h"

namespace snapvm::guest {

StatusOr<Terminal> OpenTerminal(Job& job, const api::TerminalSize& size, const User& user) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd master(openat(job.context().terminals.get(), "ptmx", kFlags | O_NONBLOCK));
  const int locked = 0;
  unsigned number = 0;
  if (!master.valid() || ioctl(master.get(), TIOCSPTLCK, &locked) != 0 ||
      ioctl(master.get(), TIOCGPTN, &number) != 0) {
    return ErrnoError("cannot make a terminal");
  }
  Terminal terminal{.input = std::make_shared<Fd>(fcntl(master.get(), F_DUPFD_CLOEXEC, 0)),
                    .slave = Fd(ioctl(master.get(), TIOCGPTPEER, kFlags)),
                    .path = Cat("/dev/pts/", number)};
  const int slave = terminal.slave.get();
  termios modes{};
  if (!terminal.input->valid() || slave < 0 || fchown(slave, user.uid, -1) != 0 ||
      tcgetattr(slave, &modes) != 0) {
    return ErrnoError("cannot open a terminal");
  }
  modes.c_iflag |= IUTF8;
  if (tcsetattr(slave, TCSANOW, &modes) != 0) return ErrnoError("cannot set up a terminal");
  RETURN_IF_ERROR(SetTerminalSize(master.get(), size));
  job.AddOutput(std::move(master), api::Output::STDOUT, /*terminal=*/true);
  return terminal;
}

// Only the leader of another session can take it. A fork would have the agent's pages stored again.
void DetachTerminal(const Terminal& terminal) {
  const int slave = terminal.slave.get();
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  if (vfork() == 0) {
    setsid();
    ioctl(slave, TIOCSCTTY, /*steal=*/1);
    _exit(0);
  }
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
}

}  // namespace snapvm::guest
