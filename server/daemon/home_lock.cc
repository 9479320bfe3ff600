#include "server/daemon/home_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/text.h"

namespace snapvm::server {

StatusOr<Fd> LockHome(const std::string& home) {
  std::error_code error;
  std::filesystem::create_directories(home, error);
  if (error) return ErrnoError(error.value(), Cat("make the home ", Quoted(home)));
  ASSIGN_OR_RETURN(Fd file, OpenFile(home + "/lock", O_RDWR | O_CREAT));
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_SETLK, &lock) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) return ErrnoError("lock the home");
  const bool known = fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_pid > 0;
  return absl::FailedPreconditionError(
      Cat("another snapvmd", known ? Cat(" (pid ", lock.l_pid, ")") : "", " is using the home ",
          Quoted(home), "; stop it, or give another --home"));
}

}  // namespace snapvm::server
