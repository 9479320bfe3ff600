// The ways in to the API: the socket in the home, and perhaps a token socket and a TCP port.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/host_port.h"
#include "snapvm/v1/daemon.pb.h"

namespace snapvm::server {

// As the operator gave them.
struct ListenOptions {
  std::string socket_group;
  std::string token_socket;
  std::optional<HostPort> listen;
  std::string tls_cert;
  std::string tls_key;
  std::string admin_token_file;
};

// With their files read and checked.
struct ListenConfig {
  struct Tcp {
    HostPort address;
    std::string certificates;  // PEM.
    std::string key;           // PEM.
  };

  std::optional<gid_t> group;
  std::string token_socket;  // Empty if there is none.
  std::optional<Tcp> tcp;
  std::string operator_secret;  // Empty if there is none.
};

// Adds what it finds to `report`. The result serves only if no check failed.
ListenConfig CheckListenOptions(const ListenOptions& options, v1::Daemon& report);

// Lets only the daemon's user open the socket in `home` or, with `group`, its members too. They may
// then pass through the home, and still read nothing in it.
Status SetSocketAccess(const std::string& home, std::optional<gid_t> group);

}  // namespace snapvm::server
