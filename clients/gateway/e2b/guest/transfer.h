// Who may read or write at /files: the holder of the sandbox's token, or of a signed URL.
#pragma once

#include <string>

#include "clients/gateway/e2b/guest/guest_files.h"

namespace snapvm::gateway::envd {

struct Transfer {
  enum Direction { kRead, kWrite };

  static StatusOr<Transfer> Open(Call& call, Direction direction);

  Sandbox sandbox;
  // Empty: the image's.
  std::string user;
  // A signature lets the gateway name one file, as one user, and look at nothing else.
  bool is_signed = false;
};

struct TransferPath {
  // For the daemon.
  std::string path;
  // For the client.
  std::string absolute;
};

StatusOr<TransferPath> ResolveTransferPath(const Transfer& transfer, GuestFiles& files,
                                           const std::string& given);

}  // namespace snapvm::gateway::envd
