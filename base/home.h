// Where a daemon keeps everything, and where its clients find it.
#pragma once

#include <string>

#include "base/fd.h"

namespace snapvm {

// The absolute path of the home: `flag` if not empty, else $SNAPVM_HOME, else
// $XDG_DATA_HOME/snapvm, else ~/.local/share/snapvm.
StatusOr<std::string> ResolveHome(const std::string& flag);

// The home in the configuration that comes with the systemd unit.
inline constexpr char kSystemHome[] = "/var/lib/snapvm";

// Where a client looks for its daemon: as ResolveHome, but kSystemHome if that exists, no home was
// named and the user has none. It looks at which directories exist, not at which daemon answers, so
// that commands meant for a daemon that has stopped never reach another.
StatusOr<std::string> FindHome(const std::string& flag);

std::string SocketPath(const std::string& home);

// The gRPC address of the socket in a home.
struct HomeSocket {
  std::string address;
  // A socket's path is limited to 107 bytes. A deeper home is reached through this descriptor,
  // which must stay open while the address is in use.
  Fd directory;
};
StatusOr<HomeSocket> SocketInHome(const std::string& home);

}  // namespace snapvm
