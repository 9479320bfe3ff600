#include "server/net/options.h"

#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "server/net/address.h"

namespace snapvm::server {
namespace {

std::string Trimmed(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace(ToAbsl(text)));
}

std::optional<std::string> ReadAddress(std::string_view text) {
  const std::string address = Trimmed(text);
  const bool bracketed = address.starts_with('[') && address.ends_with(']');
  return net::CanonicalAddress(bracketed ? address.substr(1, address.size() - 2) : address);
}

}  // namespace

Status AddResolver(const std::string& text, EgressOptions& options) {
  uint32_t port = 53;
  std::optional<std::string> address = ReadAddress(text);
  const size_t colon = text.rfind(':');
  if (!address && colon != std::string::npos && absl::SimpleAtoi(text.substr(colon + 1), &port)) {
    address = ReadAddress(text.substr(0, colon));
  }
  if (!address || port == 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        Cat(Quoted(text), " is not an address such as 192.0.2.53 or [2001:db8::53]:5353"));
  }
  const bool v6 = address->find(':') != std::string::npos;
  options.resolvers.push_back(Cat(v6 ? "[" : "", *address, v6 ? "]:" : ":", port));
  return OkStatus();
}

Status AddHost(const std::string& text, EgressOptions& options) {
  const size_t equals = text.find('=');
  const std::optional<std::string> name = net::CanonicalName(Trimmed(text.substr(0, equals)));
  const std::optional<std::string> address = ReadAddress(text.substr(equals + 1));
  if (equals == std::string::npos || !name || !address) {
    return absl::InvalidArgumentError(
        Cat(Quoted(text), " is not NAME=ADDRESS, such as git.example.com=192.0.2.7"));
  }
  options.hosts[*name].push_back(*address);
  return OkStatus();
}

}  // namespace snapvm::server
