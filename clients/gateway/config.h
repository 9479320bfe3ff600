// What the operator has said about the gateway's addresses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/gateway/http/socket.h"

namespace snapvm::gateway {

struct Config {
  std::optional<TlsIdentity> tls;
  // The origin at which clients reach the gateway, such as "https://vms.example.org". Empty: the
  // one that each request names.
  std::string url;
  // A preview is at PORT-SESSION.`preview_domain`, such as "localhost:8080". Empty: nowhere.
  std::string preview_domain;
  // The origins of other sites' pages that may call the gateway.
  std::vector<std::string> allowed_origins;

  // Whether clients use TLS, to the gateway or to a proxy before it.
  bool secure() const { return url.empty() ? tls.has_value() : url.starts_with("https://"); }
  std::string scheme() const { return secure() ? "https://" : "http://"; }
};

}  // namespace snapvm::gateway
