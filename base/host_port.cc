#include "base/host_port.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "base/text.h"

namespace snapvm {
namespace {

constexpr size_t kMaxHostBytes = 253;

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

StatusOr<AddressList> Addresses(const HostPort& name, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(name.host.c_str(), Cat(name.port).c_str(), &hints, &found);
  if (error == 0) return AddressList(found, freeaddrinfo);
  return absl::NotFoundError(Cat("cannot look up ", Quoted(name.host), ": ", gai_strerror(error)));
}

StatusOr<Fd> SocketFor(const addrinfo& address) {
  Fd made(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made.valid()) return ErrnoError("make a socket");
  return made;
}

// `ask` is getsockname or getpeername.
StatusOr<HostPort> AddressOf(int socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (ask(socket, address, &size) != 0 ||
      getnameinfo(address, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return ErrnoError("read a socket's address");
  }
  constexpr std::string_view kMapped = "::ffff:";
  std::string_view text = host;
  if (text.starts_with(kMapped) && text.find('.') != std::string_view::npos)
    text.remove_prefix(kMapped.size());
  return HostPort{std::string(text), static_cast<uint16_t>(std::strtoul(port, nullptr, 10))};
}

}  // namespace

std::optional<HostPort> HostPort::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  HostPort parsed;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + colon + 1, end, parsed.port);
  if (error != std::errc() || rest != end) return std::nullopt;

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || c == ':';
  };
  parsed.host = host;
  const bool valid = !host.empty() && host.size() <= kMaxHostBytes &&
                     std::ranges::all_of(host, allowed) && bracketed == parsed.is_ipv6();
  return valid ? std::optional(parsed) : std::nullopt;
}

std::string HostPort::ToString() const {
  return is_ipv6() ? Cat("[", host, "]:", port) : Cat(host, ":", port);
}

StatusOr<std::vector<HostPort>> LookUp(const HostPort& name) {
  ASSIGN_OR_RETURN(const AddressList list, Addresses(name, 0));
  std::vector<HostPort> numeric;
  for (const addrinfo* each = list.get(); each != nullptr; each = each->ai_next) {
    char host[NI_MAXHOST];
    SNAPVM_CHECK(getnameinfo(each->ai_addr, each->ai_addrlen, host, sizeof host, nullptr, 0,
                             NI_NUMERICHOST) == 0);
    if (std::ranges::count(numeric, host, &HostPort::host) == 0) {
      numeric.push_back({host, name.port});
    }
  }
  return numeric;
}

StatusOr<Fd> ConnectTcp(const HostPort& address, Deadline deadline) {
  ASSIGN_OR_RETURN(const AddressList list, Addresses(address, AI_NUMERICHOST));
  ASSIGN_OR_RETURN(Fd connection, SocketFor(*list));
  if (connect(connection.get(), list->ai_addr, list->ai_addrlen) == 0) return connection;
  if (errno != EINPROGRESS) return ErrnoError("connect");
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (WaitFor(connection.get(), POLLOUT, deadline).ok()) {
    getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) return ErrnoError(error, "connect");
  return connection;
}

StatusOr<Fd> ListenTcp(HostPort& address) {
  ASSIGN_OR_RETURN(const AddressList list, Addresses(address, AI_NUMERICHOST));
  ASSIGN_OR_RETURN(Fd listener, SocketFor(*list));
  const int on = 1;
  const int off = 0;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.is_ipv6()) setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (bind(listener.get(), list->ai_addr, list->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    const int error = errno;
    return absl::FailedPreconditionError(Cat("cannot listen on ", address.ToString(), ": ",
                                             std::strerror(error),
                                             "; give another address or port"));
  }
  ASSIGN_OR_RETURN(const HostPort bound, LocalEndOf(listener.get()));
  address.port = bound.port;
  return listener;
}

StatusOr<HostPort> LocalEndOf(int socket) { return AddressOf(socket, getsockname); }
StatusOr<HostPort> PeerOf(int socket) { return AddressOf(socket, getpeername); }

Status CheckCanListen(const HostPort& address) {
  HostPort probe = address;
  return ListenTcp(probe).status();
}

}  // namespace snapvm
