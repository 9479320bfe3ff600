// Checks a daemon's TLS before gRPC connects to it, since gRPC does not say why a handshake failed.
#pragma once

#include <string>

#include "base/host_port.h"

namespace snapvm::sdk {

// Does a TLS handshake on `socket`, and sends nothing else. Returns, as PEM, the certificate
// authority that certifies the peer as `name.host`: one in `ca_file` or, if that is empty, one of
// the system's.
StatusOr<std::string> FindCertificateAuthority(const Fd& socket, const HostPort& name,
                                               const std::string& ca_file, Deadline deadline);

}  // namespace snapvm::sdk
