#include "server/access/token_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/text.h"

namespace snapvm::server {
namespace {

Status TokenSocketRefused(const std::string& path, std::string_view fault) {
  return absl::FailedPreconditionError(Cat("the token socket ", Quoted(path), " ", fault));
}

Fd NewUnixSocket() { return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

}  // namespace

Status CheckTokenSocketPath(const std::string& path) {
  constexpr size_t kMaxBytes = sizeof(sockaddr_un::sun_path) - 1;
  if (path.size() > kMaxBytes) {
    return TokenSocketRefused(path, Cat("has a path of more than ", kMaxBytes, " bytes"));
  }
  if (path.find('\0') != std::string::npos) return TokenSocketRefused(path, "has a NUL in it");
  if (struct stat info{}; lstat(path.c_str(), &info) == 0 && !S_ISSOCK(info.st_mode)) {
    return TokenSocketRefused(path, "exists, and is not a socket");
  }
  const std::filesystem::path directory = std::filesystem::path(path).parent_path() / ".";
  if (access(directory.c_str(), W_OK | X_OK) == 0) return OkStatus();
  const int error = errno;
  return ErrnoError(error, Cat("make the token socket ", Quoted(path), " in its directory"));
}

StatusOr<TokenSocket> OpenTokenSocket(const std::string& path) {
  RETURN_IF_ERROR(CheckTokenSocketPath(path));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const Fd probe = NewUnixSocket();
  if (connect(probe.get(), generic, sizeof address) == 0 || errno == EAGAIN) {
    return TokenSocketRefused(path, "is in use; stop what listens there, or give another path");
  }
  if (errno == ECONNREFUSED) unlink(path.c_str());

  Fd listener = NewUnixSocket();
  struct stat made {};
  // Others may be able to write in the directory, so no link is followed.
  if (bind(listener.get(), generic, sizeof address) != 0 || lstat(path.c_str(), &made) != 0 ||
      fchmodat(AT_FDCWD, path.c_str(), 0666, AT_SYMLINK_NOFOLLOW) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    const int error = errno;
    return ErrnoError(error, Cat("listen on the token socket ", Quoted(path)));
  }
  Lease file([path, made] {
    struct stat now {};
    if (lstat(path.c_str(), &now) == 0 && now.st_dev == made.st_dev && now.st_ino == made.st_ino) {
      unlink(path.c_str());
    }
  });
  return TokenSocket{std::move(listener), std::move(file)};
}

}  // namespace snapvm::server
