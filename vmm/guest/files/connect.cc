#include "vmm/guest/files/connect.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <future>
#include <system_error>
#include <thread>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::guest {
namespace {

constexpr size_t kRelayBytes = 64 * kKiB;
// On loopback only a server with a full backlog makes a connection wait.
constexpr Duration kConnectTimeout = std::chrono::seconds(10);
constexpr Duration kProbeInterval = std::chrono::seconds(2);

// A socket that does not block.
template <typename Address>
StatusOr<Fd> ConnectTo(int family, const Address& address) {
  Fd connection(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!connection.valid()) return ErrnoError("make a socket");
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EINPROGRESS) return ErrnoError("connect");
    RETURN_IF_ERROR(WaitFor(connection.get(), POLLOUT, After(kConnectTimeout)));
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return ErrnoError(error, "connect");
  }
  const int on = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return connection;
}

StatusOr<Fd> ConnectToLoopback(uint16_t port) {
  const sockaddr_in v4{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  StatusOr<Fd> first = ConnectTo(AF_INET, v4);
  if (first.ok()) return first;
  const sockaddr_in6 v6{AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT};
  if (StatusOr<Fd> second = ConnectTo(AF_INET6, v6); second.ok()) return second;
  if (ErrnoOf(first.status()) == ECONNREFUSED) {
    return Error(api::PORT_CLOSED,
                 Cat("nothing in the guest listens on port ", port, "; start the server first"));
  }
  return Annotate(first.status(), Cat("port ", port, " in the guest"));
}

// One thread for each direction, so that neither holds up the other.
class Relay {
 public:
  Relay(Fd connection, Call& call) : connection_(std::move(connection)), call_(call) {}

  Status Run() {
    std::future<Status> inbound_status = inbound_ended_.get_future();
    std::thread inbound;
    try {
      inbound = std::thread([this] { RunInbound(); });
    } catch (const std::system_error&) {
      return Error(api::NO_CAPACITY,
                   "the guest has no room for another thread; end some processes");
    }
    Status status = CopyFromServer();
    if (status.ok()) status = inbound_status.get();
    {
      // Finishing here, and not in the dispatcher, is what wakes the other thread.
      const MutexLock lock(send_mutex_);
      call_.Finish(status);
    }
    inbound.join();
    if (!status.ok()) {
      const linger reset{.l_onoff = 1, .l_linger = 0};
      setsockopt(connection_.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    }
    return status;
  }

 private:
  void RunInbound() {
    inbound_ended_.set_value(CopyToServer());
    // A server that has stopped taking data may still have an answer to give. But once the call is
    // over, a silent server must not keep the other thread waiting.
    while (call_.Receive().ok()) continue;
    shutdown(connection_.get(), SHUT_RD);
  }

  Status CopyToServer() {
    while (true) {
      ASSIGN_OR_RETURN(const v1::Input input, call_.Receive());
      if (input.finish()) {
        shutdown(connection_.get(), SHUT_WR);
        return OkStatus();
      }
      RETURN_IF_ERROR(WriteToServer(input.data()));
    }
  }

  Status WriteToServer(std::string_view data) {
    while (!data.empty()) {
      const ssize_t put = send(connection_.get(), data.data(), data.size(), MSG_NOSIGNAL);
      if (put >= 0) {
        data.remove_prefix(put);
      } else if (errno != EAGAIN) {
        return ErrnoError("write to the guest's server");
      } else if (!WaitFor(connection_.get(), POLLOUT, After(kProbeInterval)).ok()) {
        // Behind unread input, only a send shows that the call was abandoned. This one has no data.
        RETURN_IF_ERROR(Send(v1::Reply()));
      }
    }
    return OkStatus();
  }

  Status CopyFromServer() {
    v1::Reply reply;
    std::string buffer(kRelayBytes, '\0');
    while (!reply.end_of_data()) {
      const StatusOr<size_t> got = ReadSome(connection_.get(), buffer);
      if (!got.ok()) return Annotate(got.status(), "the guest's server");
      reply.set_data(buffer.data(), *got);
      reply.set_end_of_data(*got == 0);
      RETURN_IF_ERROR(Send(reply));
    }
    return OkStatus();
  }

  Status Send(const v1::Reply& reply) {
    const MutexLock lock(send_mutex_);
    return call_.Send(reply);
  }

  const Fd connection_;
  Call& call_;
  Mutex send_mutex_;  // Both threads send on `call_`, which takes one sender at a time.
  std::promise<Status> inbound_ended_;
};

}  // namespace

Status ServeConnect(const v1::Connect& request, Call& call) {
  if (request.port() == 0 || request.port() > UINT16_MAX) {
    return Error(api::INVALID_REQUEST, Cat("port ", request.port(), " is not from 1 to 65535"));
  }
  ASSIGN_OR_RETURN(Fd connection, ConnectToLoopback(request.port()));
  RETURN_IF_ERROR(call.Send(v1::Reply()));
  return Relay(std::move(connection), call).Run();
}

}  // namespace snapvm::guest
