// TCP addresses as people write them: "example.org:7443", "10.0.0.1:7443", "[::1]:7443".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace snapvm {

struct HostPort {
  std::string host;  // Without brackets.
  uint16_t port = 0;

  // Nothing unless `text` has that form. The port may be 0.
  static std::optional<HostPort> Parse(std::string_view text);

  std::string ToString() const;
  bool is_ipv6() const { return host.find(':') != std::string::npos; }
};

// The numeric addresses of `name`, at least one, in the order in which to try them.
StatusOr<std::vector<HostPort>> LookUp(const HostPort& name);

// A non-blocking socket, connected to a numeric address.
StatusOr<Fd> ConnectTcp(const HostPort& address, Deadline deadline);

// A non-blocking socket that listens on a numeric address. If its port is 0, it gets the real one.
StatusOr<Fd> ListenTcp(HostPort& address);

// The ends of a TCP socket. An IPv4 address that was mapped into IPv6 is given as IPv4.
StatusOr<HostPort> LocalEndOf(int socket);
StatusOr<HostPort> PeerOf(int socket);

// Why a numeric address cannot be listened on, for libraries that do not say.
Status CheckCanListen(const HostPort& address);

}  // namespace snapvm
