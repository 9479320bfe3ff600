// The two ends of TLS in an inspected connection: this installation's certificate authority towards
// guests, and the checks on real servers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/core/key_file.h"

struct ssl_st;

namespace snapvm::server::proxy {

inline constexpr KeyFile kAuthorityFile{"authority.pem", "the certificate authority"};

using TlsSession = std::unique_ptr<ssl_st, void (*)(ssl_st*)>;

// Thread-safe.
class Tls {
 public:
  // Makes the authority on first use. `trusted_files` vouch for servers, as the host's own do.
  static StatusOr<std::shared_ptr<const Tls>> Open(const std::string& home,
                                                   const std::vector<std::string>& trusted_files);

  virtual ~Tls() = default;

  // The authority's, in PEM.
  virtual const std::string& certificate() const = 0;

  // Secret.
  virtual const std::string& key_file_text() const = 0;

  // Each is ready for its handshake. `host` is a canonical name.
  virtual StatusOr<TlsSession> TowardsGuest(const std::string& host) const = 0;
  virtual StatusOr<TlsSession> TowardsServer(const std::string& host) const = 0;
};

// Why OpenSSL's latest call on this thread failed.
std::string TlsFailure();

}  // namespace snapvm::server::proxy
