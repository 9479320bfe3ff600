#include <fcntl.h>
#include <unistd.h>

#include "clients/cli/snapctl.h"

int main(int argc, char** argv) {
  // A standard descriptor that was closed must not be taken by the daemon's socket.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return 1;
  }
  snapvm::cli::RunSnapctl({argv + 1, argv + argc});
}
