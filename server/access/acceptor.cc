#include "server/access/acceptor.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/host_port.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"

namespace snapvm::server {
namespace {

// After a failed accept, and between two looks for connections that have been closed.
constexpr std::chrono::milliseconds kAcceptRetryDelay(20);
constexpr std::chrono::seconds kAcceptComplaintInterval(10);

// A peer whose host has gone says nothing. The kernel asks, so a client that is only busy or
// suspended stays.
constexpr int kKeepaliveIdleSeconds = 30;
constexpr int kKeepaliveIntervalSeconds = 10;
constexpr int kKeepaliveProbes = 3;

void PrepareTcp(int socket) {
  const auto set = [socket](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kKeepaliveIdleSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kKeepaliveIntervalSeconds);
  set(IPPROTO_TCP, TCP_KEEPCNT, kKeepaliveProbes);
}

// No two sockets ever have the same. 0 for what is no socket.
uint64_t CookieOf(int fd) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

std::string UserOf(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? Cat(peer.uid) : "";
}

}  // namespace

Status Acceptor::Start(std::function<void(int listener, Fd connection)> take) {
  stopping_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!stopping_.valid()) return ErrnoError("make an event descriptor");
  const auto run = [this, take = std::move(take)](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(stopping_.get(), 1); });
    for (Deadline next_complaint; !stop.stop_requested();) {
      pollfd events[] = {{listener_.get(), POLLIN, 0}, {stopping_.get(), POLLIN, 0}};
      poll(events, std::size(events), -1);
      StatusOr<Fd> connection = Accept();
      if (connection.ok()) {
        if (connection->valid()) take(listener_.get(), *std::move(connection));
        continue;
      }
      if (Clock::now() >= next_complaint) {
        Log(LogLevel::kWarning, "clients must wait: ", connection.status().message());
        next_complaint = After(kAcceptComplaintInterval);
      }
      std::this_thread::sleep_for(kAcceptRetryDelay);
    }
  };
  ASSIGN_OR_RETURN(thread_, StartThread("accept", run));
  return OkStatus();
}

StatusOr<Fd> Acceptor::Accept() {
  const MutexLock lock(mutex_);
  const bool full = IsFull();
  if (full && kind_ == Kind::kAdminSocket) {
    return absl::ResourceExhaustedError(Cat("the socket has ", max_connections_, " connections"));
  }
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket.valid()) {
    if (errno == EAGAIN || errno == ECONNABORTED) return Fd();
    return ErrnoError("accept a connection");
  }
  Connection connection{socket.get(), CookieOf(socket.get()), "", "", Clock::now()};
  std::string key = Cat(socket.get());
  if (kind_ == Kind::kPort) {
    const StatusOr<HostPort> peer = PeerOf(socket.get());
    if (!peer.ok()) return Fd();  // It has gone already.
    PrepareTcp(socket.get());
    key = peer->ToString();
    connection.host = peer->host;
  } else if (kind_ == Kind::kTokenSocket) {
    connection.host = UserOf(socket.get());
  }
  if (full) DropOne();
  connections_[key] = std::move(connection);
  return socket;
}

void Acceptor::NoteCall(const std::string& peer, const std::string& token) {
  const MutexLock lock(mutex_);
  const auto found = connections_.find(peer);
  if (found == connections_.end()) return;
  found->second.token = token;
  found->second.last_use = Clock::now();
}

bool Acceptor::IsFull() {
  if (connections_.size() >= max_connections_ && Clock::now() >= next_sweep_) {
    std::erase_if(connections_, [](const auto& entry) {
      return CookieOf(entry.second.fd) != entry.second.cookie;
    });
    next_sweep_ = After(kAcceptRetryDelay);
  }
  return connections_.size() >= max_connections_;
}

void Acceptor::DropOne() {
  std::map<std::string_view, ptrdiff_t> of_token;
  std::map<std::pair<std::string_view, std::string_view>, ptrdiff_t> of_host;
  for (const auto& [peer, each] : connections_) {
    ++of_token[each.token];
    ++of_host[{each.token, each.host}];
  }
  const auto victim = std::ranges::min_element(connections_, {}, [&](const auto& entry) {
    const Connection& each = entry.second;
    return std::tuple(-of_token[each.token], -of_host[{each.token, each.host}], each.last_use);
  });
  // Its holder may close the descriptor at any moment, so only a copy is sure to be the same
  // socket.
  const Fd copy(fcntl(victim->second.fd, F_DUPFD_CLOEXEC, 0));
  if (CookieOf(copy.get()) == victim->second.cookie) shutdown(copy.get(), SHUT_RDWR);
  connections_.erase(victim);
}

StatusOr<Fd> ListenUnix(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  SNAPVM_CHECK(path.size() < sizeof address.sun_path);
  path.copy(address.sun_path, path.size());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  unlink(path.c_str());
  if (!listener.valid() ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    const int error = errno;
    return ErrnoError(error, Cat("listen on ", Quoted(path)));
  }
  return listener;
}

}  // namespace snapvm::server
