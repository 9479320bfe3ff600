#include "clients/cpp/endpoint.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "base/home.h"
#include "base/text.h"
#include "clients/cpp/tls.h"
#include "proto/errors.h"
#include "snapvm/client.h"

namespace snapvm::sdk {
namespace {

constexpr std::string_view kScheme = "unix:";
// Room for a signature of the longest path, within gRPC's 8 KiB of metadata.
constexpr size_t kMaxTokenBytes = 6 * 1024;
// For each of a host's addresses, and for each of the two handshakes.
constexpr Duration kConnectTimeout = std::chrono::seconds(15);

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::string(absl::StripAsciiWhitespace(value)) : "";
}

// No message shows any of it.
StatusOr<std::string> ChooseToken(const std::string& given) {
  constexpr char kVariable[] = "SNAPVM_TOKEN";
  if (given.empty() && std::getenv(kVariable) == nullptr) return "";
  const char* what = given.empty() ? kVariable : "the token";
  std::string token(given.empty() ? Variable(kVariable) : given);
  absl::StripAsciiWhitespace(&token);
  // On the socket, a caller whose token went missing would be an admin.
  if (token.empty()) return Error(v1::TOKEN_INVALID, Cat(what, " is empty; fill it, or unset it"));
  RETURN_IF_ERROR(CheckToken(what, token));
  return token;
}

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

std::string HowToStart(const std::string& home) {
  if (home == kSystemHome) return "start it with: sudo systemctl start snapvmd";
  return Cat("start one with: snapvmd --home ", home.empty() ? "DIR" : Quoted(home));
}

}  // namespace

Status CheckToken(std::string_view what, std::string_view token) {
  if (!token.empty() && token.size() <= kMaxTokenBytes &&
      std::ranges::all_of(token, absl::ascii_isgraph)) {
    return OkStatus();
  }
  return Error(v1::TOKEN_INVALID,
               Cat(what, " is not one word of plain ASCII; give the secret and nothing else"));
}

StatusOr<Endpoint> Endpoint::Resolve(const ClientOptions& options) {
  Endpoint endpoint;
  RETURN_IF_ERROR(endpoint.Locate(options));
  ASSIGN_OR_RETURN(endpoint.token_, ChooseToken(options.token));
  endpoint.ca_file_ = options.ca_file.empty() ? Variable("SNAPVM_CA_FILE") : options.ca_file;
  return endpoint;
}

Status Endpoint::Locate(const ClientOptions& options) {
  const bool chosen = !options.address.empty() || !options.home.empty();
  address_ = chosen ? options.address : Variable("SNAPVM_ADDR");
  if (address_.empty()) {
    ASSIGN_OR_RETURN(home_, FindHome(options.home));
    address_ = Cat(kScheme, SocketPath(home_));
    return OkStatus();
  }
  if (address_.starts_with(kScheme) && address_.size() > kScheme.size()) {
    if (address_.starts_with("unix:///")) address_.erase(kScheme.size(), 2);
    return OkStatus();
  }
  remote_ = HostPort::Parse(address_);
  if (remote_ && remote_->port != 0) return OkStatus();
  return absl::InvalidArgumentError(Cat(chosen ? "the address " : "SNAPVM_ADDR ", Quoted(address_),
                                        " is not of the form HOST:PORT or unix:PATH"));
}

StatusOr<std::shared_ptr<Connection>> Endpoint::Connect() const {
  return remote_ ? ConnectOverTls(*remote_) : ConnectLocally();
}

StatusOr<std::shared_ptr<Connection>> Endpoint::ConnectOverTls(const HostPort& name) const {
  const StatusOr<std::vector<HostPort>> addresses = LookUp(name);
  if (!addresses.ok()) {
    return Error(v1::DAEMON_UNAVAILABLE,
                 Cat(addresses.status().message(), "; check the daemon's address"));
  }
  int error = 0;
  for (const HostPort& numeric : *addresses) {
    const StatusOr<Fd> socket = ConnectTcp(numeric, After(kConnectTimeout));
    if (!socket.ok()) {
      if (error != ECONNREFUSED) error = ErrnoOf(socket.status());
      continue;
    }
    ASSIGN_OR_RETURN(const std::string authority,
                     FindCertificateAuthority(*socket, name, ca_file_, After(kConnectTimeout)));
    return Connection::Dial(numeric, name, authority, After(kConnectTimeout));
  }
  return Error(v1::DAEMON_UNAVAILABLE,
               Cat("no daemon answers at ", address_, " (", std::strerror(error),
                   "); check the address, and that snapvmd runs there with --listen"));
}

StatusOr<std::shared_ptr<Connection>> Endpoint::ConnectLocally() const {
  StatusOr<Fd> connection = ConnectTo(address_.substr(kScheme.size()));
  if (connection.ok()) return Connection::Adopt(*std::move(connection), address_);
  const std::string where = Printable(address_);
  switch (ErrnoOf(connection.status())) {
    case ENOENT:
    case ENOTDIR:
    case ECONNREFUSED:
      return Error(v1::DAEMON_UNAVAILABLE,
                   Cat("no daemon is listening at ", where, "; ", HowToStart(home_)));
    case EAGAIN:
      return Error(v1::DAEMON_UNAVAILABLE,
                   Cat("the daemon at ", where, " takes no more connections; see its log"));
    case EACCES:
      return absl::PermissionDeniedError(
          Cat("this user may not open ", where, "; ",
              home_ == kSystemHome
                  ? "join the group snapvm (sudo adduser $USER snapvm) and log in again"
                  : "run as the user who runs snapvmd, or join its --socket-group"));
    default:
      return Annotate(connection.status(), Cat("reach the daemon at ", where));
  }
}

}  // namespace snapvm::sdk
