#include "server/net/address.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::server::net {
namespace {

constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 63;

// Before a server that has vanished is looked for.
constexpr int kKeepAliveSeconds = 60;

bool IsLabel(absl::string_view label) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return !label.empty() && label.size() <= kMaxLabelBytes &&
         std::all_of(label.begin(), label.end(), allowed);
}

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

}  // namespace

std::optional<std::string> CanonicalName(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.size() > kMaxNameBytes) return std::nullopt;
  for (const absl::string_view label : absl::StrSplit(ToAbsl(text), '.')) {
    if (!IsLabel(label)) return std::nullopt;
  }
  const std::string_view last = text.substr(text.rfind('.') + 1);
  if (std::all_of(last.begin(), last.end(), absl::ascii_isdigit)) return std::nullopt;
  return absl::AsciiStrToLower(ToAbsl(text));
}

std::optional<std::string> CanonicalAddress(const std::string& text) {
  if (text.find('\0') != std::string::npos) return std::nullopt;
  char canonical[INET6_ADDRSTRLEN] = {};
  in6_addr binary{};
  if (inet_pton(AF_INET, text.c_str(), &binary) == 1) {
    return inet_ntop(AF_INET, &binary, canonical, sizeof canonical);
  }
  if (inet_pton(AF_INET6, text.c_str(), &binary) != 1) return std::nullopt;
  return IN6_IS_ADDR_V4MAPPED(&binary)
             ? inet_ntop(AF_INET, &binary.s6_addr[12], canonical, sizeof canonical)
             : inet_ntop(AF_INET6, &binary, canonical, sizeof canonical);
}

StatusOr<Fd> StartDialling(const std::string& canonical_address, uint16_t port) {
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  const bool is_v4 = inet_pton(AF_INET, canonical_address.c_str(), &v4.sin_addr) == 1;
  SNAPVM_CHECK(is_v4 || inet_pton(AF_INET6, canonical_address.c_str(), &v6.sin6_addr) == 1);
  Fd server(socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!server.valid()) return ErrnoError("make a socket");
  SetOption(server.get(), IPPROTO_TCP, TCP_NODELAY, 1);  // The guest has done any waiting.
  SetOption(server.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(server.get(), IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
  const int result = is_v4 ? connect(server.get(), reinterpret_cast<sockaddr*>(&v4), sizeof v4)
                           : connect(server.get(), reinterpret_cast<sockaddr*>(&v6), sizeof v6);
  if (result != 0 && errno != EINPROGRESS) return ErrnoError("cannot connect");
  return server;
}

Status DialOutcome(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  return error == 0 ? OkStatus() : ErrnoError(error, "cannot connect");
}

int MillisecondsUntil(Deadline deadline) {
  if (deadline == kNoDeadline) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
}

void BreakOff(int socket) {
  // Closing would wait for any thread that is polling it.
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  (void)connect(socket, &nowhere, sizeof nowhere);
}

}  // namespace snapvm::server::net
