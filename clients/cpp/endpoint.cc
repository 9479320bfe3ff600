#include "clients/cpp/endpoint.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "base/home.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::sdk {
namespace {

constexpr std::string_view kScheme = "unix:";

StatusOr<Fd> ConnectTo(const std::string& path) {
  // Through a descriptor, a path may be longer than sockaddr_un allows.
  Fd handle;
  std::string name = path;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) {
    ASSIGN_OR_RETURN(handle, OpenFile(path, O_PATH));
    name = Cat("/proc/self/fd/", handle.get());
  }
  name.copy(address.sun_path, name.size());
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!connection.valid()) return ErrnoError("make a socket");
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return ErrnoError("connect");
  }
  return connection;
}

}  // namespace

Endpoint::Endpoint(const std::string& path, std::string home)
    : address_(Cat(kScheme, path)), home_(std::move(home)) {}

StatusOr<Endpoint> Endpoint::Resolve(const std::string& address, const std::string& home) {
  std::string given = address;
  if (const char* variable = std::getenv("SNAPVM_ADDR");
      variable && given.empty() && home.empty()) {
    given = std::string(absl::StripAsciiWhitespace(variable));
  }
  if (given.empty()) {
    ASSIGN_OR_RETURN(std::string resolved, ResolveHome(home));
    // Asks for the socket's name alone, since the home may not exist yet.
    ASSIGN_OR_RETURN(const HomeSocket in_root, SocketInHome(""));
    const std::string path = resolved + in_root.address.substr(kScheme.size());
    return Endpoint(path, std::move(resolved));
  }
  if (!given.starts_with(kScheme) || given.size() == kScheme.size()) {
    return absl::InvalidArgumentError(
        Cat(address.empty() ? "SNAPVM_ADDR " : "the address ", Quoted(given),
            " is not of the form unix:PATH; snapvmd listens only on the socket in its home"));
  }
  std::string path = given.substr(kScheme.size());
  if (path.starts_with("///")) path.erase(0, 2);
  return Endpoint(path, "");
}

StatusOr<Fd> Endpoint::Connect() const {
  StatusOr<Fd> connection = ConnectTo(address_.substr(kScheme.size()));
  if (connection.ok()) return connection;
  const std::string where = Printable(address_);
  switch (ErrnoOf(connection.status())) {
    case ENOENT:
    case ENOTDIR:
    case ECONNREFUSED:
      return Error(v1::DAEMON_UNAVAILABLE,
                   Cat("no daemon is listening at ", where, "; start one with: snapvmd --home ",
                       home_.empty() ? "DIR" : Quoted(home_)));
    case EAGAIN:
      return Error(v1::DAEMON_UNAVAILABLE,
                   Cat("the daemon at ", where, " takes no more connections; see its log"));
    case EACCES:
      return absl::PermissionDeniedError(
          Cat("this user may not open ", where, "; run as the user who runs snapvmd"));
    default:
      return Annotate(connection.status(), Cat("reach the daemon at ", where));
  }
}

}  // namespace snapvm::sdk
