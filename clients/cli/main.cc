#include <fcntl.h>
#include <unistd.h>

#include "clients/cli/snapctl.h"

namespace {

// Otherwise a standard descriptor that was closed goes to the next thing that is opened.
void FillStandardDescriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) _exit(1);
  }
}

// Runs before any library's static constructors, since a descriptor is opened as early as that.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kFirst)() = FillStandardDescriptors;

}  // namespace

int main(int argc, char** argv) { snapvm::cli::RunSnapctl({argv + 1, argv + argc}); }
