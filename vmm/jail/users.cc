#include "vmm/jail/users.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/text.h"

namespace snapvm::vmm::jail {
namespace {

// Stays empty. Whoever has a lock on its byte N has the id N.
constexpr char kLockFile[] = "/run/snapvm-users.lock";

}  // namespace

StatusOr<UserIdLock> LockUserId(UserRange range) {
  if (geteuid() != 0) return absl::PermissionDeniedError("only root can change a process's user");
  ASSIGN_OR_RETURN(Fd file, OpenFile(kLockFile, O_RDWR | O_CREAT | O_NOFOLLOW));
  // From a random place, so that the first try is nearly always free and an id is rarely reused.
  uint32_t start = 0;
  std::memcpy(&start, RandomBytes(sizeof start).data(), sizeof start);
  const uint64_t count = uint64_t{range.last} - range.first + 1;
  for (uint64_t i = 0; i < count; ++i) {
    const auto id = static_cast<uint32_t>(range.first + (start + i) % count);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = id, .l_len = 1};
    if (fcntl(file.get(), F_OFD_SETLK, &lock) == 0) return UserIdLock{id, std::move(file)};
    if (errno != EAGAIN && errno != EACCES) return ErrnoError("lock a user id");
  }
  return absl::ResourceExhaustedError(
      Cat("every id in --jail-users ", range.first, "-", range.last, " is in use"));
}

}  // namespace snapvm::vmm::jail
