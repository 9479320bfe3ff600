// Relays local TCP connections to a port in a guest.
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/fd.h"
#include "base/host_port.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/operands.h"
#include "clients/cli/output.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kDefaultConnections = 128;
constexpr uint64_t kMaxConnections = 512;
constexpr size_t kRelayBytes = 64 * kKiB;

template <typename T>
void SetOption(int socket, int level, int name, const T& value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

// So that the peer cannot take a broken connection for one that ended well.
void ResetOnClose(int socket) { SetOption(socket, SOL_SOCKET, SO_LINGER, linger{1, 0}); }

StatusOr<Fd> Listen(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), Cat(port).c_str(), &hints, &found) != 0) {
    return UsageError(Cat("--bind: ", Quoted(host), " is not an IP address, such as 127.0.0.1"));
  }
  const absl::Cleanup free_found = [found] { freeaddrinfo(found); };
  Fd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener.valid()) return ErrnoError("make a socket");
  SetOption(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  const int error = errno;
  const Status status = ErrnoError(error, Cat("listen on port ", port, " of ", host));
  if (error != EADDRINUSE && error != EACCES) return status;
  return Status(status.code(), Cat(status.message(), "; write 0:PORT to take any free port"));
}

void CopyToGuest(int local, PortConnection& guest) {
  std::string buffer(kRelayBytes, '\0');
  while (true) {
    const StatusOr<size_t> got = ReadSome(local, buffer);
    if (!got.ok()) return guest.Cancel();
    // The other direction learns why the guest takes no more, and reports it.
    if (*got == 0) return guest.CloseWrite().IgnoreError();
    if (!guest.Write({buffer.data(), *got}).ok()) return;
  }
}

Status CopyFromGuest(PortConnection& guest, int local) {
  while (true) {
    ASSIGN_OR_RETURN(const std::string data, guest.Read());
    if (data.empty()) break;
    if (!WriteAll(local, data).ok()) return absl::CancelledError("the local peer went away");
  }
  shutdown(local, SHUT_WR);
  return guest.Finish();
}

Status Relay(const Client& client, const std::string& session, uint16_t port, int local) {
  SetOption(local, IPPROTO_TCP, TCP_NODELAY, 1);
  ASSIGN_OR_RETURN(PortConnection guest, client.ConnectPort(session, port));
  const std::jthread to_guest([&] { CopyToGuest(local, guest); });
  Status status = CopyFromGuest(guest, local);
  guest.Cancel();
  shutdown(local, SHUT_RD);
  return status;
}

// Ends with the guest's direction, as the reader of standard input cannot be woken.
Status RelayStandardStreams(const Context& context, uint16_t port) {
  if (context.Has("bind") || context.Has("max-connections") || context.json() ||
      context.operand(1).find(':') != std::string::npos) {
    return UsageError("forward: --stdio listens nowhere; give it only SESSION and PORT");
  }
  ASSIGN_OR_RETURN(PortConnection opened, context.client().ConnectPort(context.operand(0), port));
  const auto guest = std::make_shared<PortConnection>(std::move(opened));
  std::thread([guest] { CopyToGuest(STDIN_FILENO, *guest); }).detach();
  while (true) {
    ASSIGN_OR_RETURN(const std::string data, guest->Read());
    if (data.empty()) return OkStatus();
    RETURN_IF_ERROR(Print(data));
  }
}

Status Forward(Context& context) {
  ASSIGN_OR_RETURN(const PortPair ports, ParsePorts(context.operand(1)));
  if (context.Has("stdio")) return RelayStandardStreams(context, ports.guest);
  ASSIGN_OR_RETURN(const auto given_limit, context.Number("max-connections", 1, kMaxConnections));
  const uint64_t limit = given_limit.value_or(kDefaultConnections);
  ASSIGN_OR_RETURN(const Fd listener,
                   Listen(context.Has("bind") ? context.Value("bind") : "127.0.0.1", ports.local));
  const std::string session = context.operand(0);
  RETURN_IF_ERROR(context.client().GetSession(session).status());
  ASSIGN_OR_RETURN(const HostPort bound, LocalEndOf(listener.get()));
  const std::string address = bound.ToString();
  RETURN_IF_ERROR(
      Print(context.json() ? Cat(R"({"address":")", address, "\"}\n") : address + "\n"));

  // Each thread owns all that it uses, since only the end of the process stops it.
  const auto open_connections = std::make_shared<std::atomic<uint64_t>>(0);
  while (true) {
    Fd local(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!local.valid() && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (!local.valid()) return ErrnoError("accept a connection");
    if (*open_connections >= limit) {
      ResetOnClose(local.get());
      PrintNotice(Cat("refused a connection, since ", limit, " are open; see --max-connections"));
      continue;
    }
    ++*open_connections;
    std::thread([client = context.client(), session, ports, open_connections,
                 local = std::move(local)] {
      const Status status = Relay(client, session, ports.guest, local.get());
      if (!status.ok()) ResetOnClose(local.get());
      // Peers break connections all the time, and know it.
      if (!status.ok() && !absl::IsCancelled(status)) PrintNotice(ToStd(status.message()));
      --*open_connections;
    }).detach();
  }
}

}  // namespace

void AddForwardCommand(Commands& commands) {
  commands.push_back(
      {.name = "forward",
       .operands = "SESSION [LOCAL:]PORT",
       .summary = "makes a guest's TCP port reachable on this host",
       .details = "Prints the local address, and relays until it is interrupted. LOCAL is PORT "
                  "unless given; 0 takes any free port. The guest's server must listen on its "
                  "loopback address, or on all. An open connection keeps the session awake.",
       .options = {{"bind", "ADDRESS",
                    "listens here, for anyone who can reach it; default: 127.0.0.1"},
                   {"max-connections", "COUNT", "refuses more at once, up to 512; default: 128"},
                   {"stdio", "", "relays one connection on stdin and stdout, and listens nowhere"}},
       .examples = {"snapctl forward work 8080", "snapctl forward work 0:5432",
                    "snapctl forward work 22 --stdio"},
       .run = Forward});
}

}  // namespace snapvm::cli
