// Host names and addresses as text, and connecting to the latter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace snapvm::server::net {

// In lower case with no final dot. Nothing if it is not a host name, or could pass for an address.
std::optional<std::string> CanonicalName(std::string_view text);

// As inet_ntop writes it, and as IPv4 if it is that in IPv6's form. Nothing if it is no address.
std::optional<std::string> CanonicalAddress(const std::string& text);

// A non-blocking socket, which becomes writable when DialOutcome has its answer.
StatusOr<Fd> StartDialling(const std::string& canonical_address, uint16_t port);
Status DialOutcome(int socket);

// How long to wait for that, if it is the `last` of a name's addresses and if it is not.
inline Duration DialTimeout(bool last) { return std::chrono::seconds(last ? 20 : 3); }

// A timeout for poll(2).
int MillisecondsUntil(Deadline deadline);

// Resets a connection now, and drops what it has yet to send.
void BreakOff(int socket);

}  // namespace snapvm::server::net
