// Keeps a guest from using its connection to one name to ask that server for another.
//
// Nothing here does I/O, and any input is safe.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm::server::net {

// Whether the guest may ask this server for `host`: any bytes, without a port, and empty if the
// guest names none. Fails with PERMISSION_DENIED.
using HostCheck = std::function<Status(std::string_view host)>;

// The type of TLS's first record.
inline constexpr char kTlsHandshake = 22;

// Follows one connection. It may be given each direction in pieces of any size.
class HostFilter {
 public:
  enum class Protocol { kUnknown, kOther, kTls, kHttp };

  virtual ~HostFilter() = default;

  // Adds to `passed` what may now go to the server, and holds back a bounded rest. Fails as the
  // HostCheck does, or with INVALID_ARGUMENT for what it cannot be sure to read as the server will.
  // After that it is of no more use.
  virtual Status FromGuest(std::string_view bytes, std::string& passed) = 0;

  virtual void FromServer(std::string_view bytes) = 0;

  virtual Protocol protocol() const = 0;
};

// Checks the server name of each ClientHello.
std::unique_ptr<HostFilter> MakeTlsHostFilter(HostCheck check);

// Checks the Host and the target of each request of HTTP/1.
std::unique_ptr<HostFilter> MakeHttpHostFilter(HostCheck check);

// Becomes one of those if the guest's first bytes call for it, and otherwise passes everything.
std::unique_ptr<HostFilter> MakeHostFilter(uint16_t port, HostCheck check);

// Passes everything, to an Inspection, which makes checks of its own.
std::unique_ptr<HostFilter> MakePassThroughFilter();

}  // namespace snapvm::server::net
