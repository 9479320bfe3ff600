// Which requests are meant for the gateway, by their Host and Origin.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/config.h"

namespace snapvm::gateway {

struct GuestPort {
  std::string session_id;
  uint16_t port = 0;
};

bool IsSessionId(std::string_view text);

// "Example.org:8080" gives "example.org", and "[::1]" gives "::1".
std::string HostName(std::string_view authority);

// What a Host of the form PORT-SESSION.DOMAIN names.
std::optional<GuestPort> ParsePreviewHost(const Config& config, std::string_view authority);

// Refuses a name that is not known to be the gateway's. Anybody can point a name of theirs at
// 127.0.0.1, and their page is then of the same origin as what answers there.
Status CheckHost(const Config& config, std::string_view authority);

// The lower-case "SCHEME://HOST[:PORT]" of a URL that has nothing else, with no default port.
StatusOr<std::string> ParseOrigin(std::string_view text);

// Refuses a configuration in which a preview could share cookies with the gateway.
Status CheckPreviewDomain(const Config& config);

}  // namespace snapvm::gateway
