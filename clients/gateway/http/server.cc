#include "clients/gateway/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/log.h"
#include "base/thread.h"

namespace snapvm::gateway {
namespace {

constexpr std::chrono::milliseconds kTickTime(500);
constexpr Duration kStopGrace = std::chrono::seconds(3);
constexpr Duration kRetryDelay = std::chrono::milliseconds(20);

// An event's data is one of the server's own descriptors, or else a connection's number.
constexpr uint64_t kFirstConnection = uint64_t{1} << 32;

void TuneSocket(int socket) {
  const auto set = [socket](int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // A stream may be silent for hours, and a client can vanish without a word.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 15);
  set(IPPROTO_TCP, TCP_KEEPCNT, 4);
}

class Server : public std::enable_shared_from_this<Server> {
 public:
  Server(ServerOptions options, Exchange::Handler handler)
      : options_(std::move(options)), handler_(std::move(handler)) {}

  Status Run() {
    if (!epoll_.valid()) return ErrnoError("make an epoll instance");
    RETURN_IF_ERROR(Watch(options_.stop_fd, EPOLLIN | EPOLLONESHOT, options_.stop_fd));
    for (const Fd& listener : options_.listeners) {
      RETURN_IF_ERROR(Watch(listener.get(), EPOLLIN, listener.get()));
    }
    Deadline end = kNoDeadline;
    Deadline next_tick;
    while (Clock::now() < end && (end == kNoDeadline || AnyBusy())) {
      std::array<epoll_event, 64> events;
      const int count = epoll_wait(epoll_.get(), events.data(), events.size(), kTickTime.count());
      for (int i = 0; i < count; ++i) {
        const uint64_t source = events[i].data.u64;
        if (source >= kFirstConnection) {
          if (const auto connection = Find(source)) connection->NoteHangUp();
        } else if (static_cast<int>(source) == options_.stop_fd) {
          options_.listeners.clear();
          end = After(kStopGrace);
        } else if (end == kNoDeadline) {
          Accept(static_cast<int>(source));
        }
      }
      if (Clock::now() < next_tick) continue;
      next_tick = After(kTickTime);
      for (const auto& [number, connection] : All()) connection->Tick();
    }
    return OkStatus();
  }

 private:
  using Connections = std::map<uint64_t, std::shared_ptr<Connection>>;

  Status Watch(int fd, uint32_t events, uint64_t source) const {
    epoll_event event{.events = events, .data = {.u64 = source}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
      return ErrnoError("watch a socket");
    return OkStatus();
  }

  void Accept(int listener) {
    Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) {
      // Out of descriptors or memory, the listener stays readable.
      if (errno != EAGAIN && errno != ECONNABORTED) std::this_thread::sleep_for(kRetryDelay);
      return;
    }
    if (!MakeRoom()) return Refuse(socket);
    TuneSocket(socket.get());
    if (const Status status = Start(std::move(socket)); !status.ok()) Warn(ToStd(status.message()));
  }

  // Closes the connection that has been idle for longest, if there is no room.
  bool MakeRoom() {
    const MutexLock lock(mutex_);
    if (connections_.size() < options_.max_connections) return true;
    const auto oldest = std::ranges::min_element(connections_, {}, [](const auto& entry) {
      return entry.second->idle_since().value_or(kNoDeadline);
    });
    if (!oldest->second->idle_since()) return false;
    oldest->second->socket().Shutdown();
    oldest->second->NoteHangUp();
    connections_.erase(oldest);
    return true;
  }

  // With TLS, an answer would need a handshake, and so a thread.
  void Refuse(const Fd& socket) {
    const std::string cause =
        Cat("the gateway is at its limit of ", options_.max_connections, " connections");
    Warn(cause + "; see --max-connections");
    if (options_.tls) return;
    const std::string body = Cat(R"({"code":503,"message":")", cause, R"("})");
    const Headers headers{{"Content-Type", "application/json"},
                          {"Content-Length", Cat(body.size())},
                          {"Retry-After", "1"},
                          {"Connection", "close"}};
    WriteAll(socket.get(), Cat(StatusLine(503), FormatHeaders(headers), body), Clock::now())
        .IgnoreError();
    shutdown(socket.get(), SHUT_WR);
    std::array<char, 16 * kKiB> dropped;
    ReadSome(socket.get(), dropped, Clock::now()).IgnoreError();
  }

  Status Start(Fd fd) {
    ASSIGN_OR_RETURN(std::unique_ptr<Socket> socket, Socket::Create(std::move(fd), options_.tls));
    const auto connection = std::make_shared<Connection>(std::move(socket));
    const uint64_t number = next_number_++;
    RETURN_IF_ERROR(Watch(connection->socket().fd(), EPOLLRDHUP | EPOLLONESHOT, number));
    const MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(std::jthread thread,
                     StartThread("http", [self = shared_from_this(), connection, number] {
                       Exchange::ServeAll(*connection, self->handler_);
                       const MutexLock done(self->mutex_);
                       self->connections_.erase(number);
                     }));
    thread.detach();
    connections_.emplace(number, connection);
    return OkStatus();
  }

  // Anybody can cause these, so there is at most one a second.
  void Warn(std::string_view message) {
    if (Clock::now() < next_warning_) return;
    next_warning_ = After(std::chrono::seconds(1));
    Log(LogLevel::kWarning, "refused a connection: ", message);
  }

  std::shared_ptr<Connection> Find(uint64_t number) {
    const MutexLock lock(mutex_);
    const auto found = connections_.find(number);
    return found != connections_.end() ? found->second : nullptr;
  }

  Connections All() {
    const MutexLock lock(mutex_);
    return connections_;
  }

  bool AnyBusy() {
    return std::ranges::any_of(All(),
                               [](const auto& entry) { return !entry.second->idle_since(); });
  }

  ServerOptions options_;
  const Exchange::Handler handler_;
  const Fd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  uint64_t next_number_ = kFirstConnection;
  Deadline next_warning_;

  Mutex mutex_;
  Connections connections_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Status RunServer(ServerOptions options, Exchange::Handler handler) {
  return std::make_shared<Server>(std::move(options), std::move(handler))->Run();
}

}  // namespace snapvm::gateway
