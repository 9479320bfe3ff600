#include "clients/gateway/hosts.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/host_port.h"
#include "base/text.h"
#include "clients/gateway/errors.h"

namespace snapvm::gateway {
namespace {

bool IsAddress(const std::string& name) {
  in6_addr address;
  return inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool IsAuthority(std::string_view text) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view(".-_:[]").find(c) != std::string::npos;
  };
  return std::ranges::all_of(text, allowed) && !HostName(text).empty();
}

// "a.b.example.org" gives "example.org". No cookie reaches further, since browsers let no page set
// one for a top-level domain.
std::string LastTwoLabels(const std::string& name) {
  const size_t last_dot = name.rfind('.');
  if (last_dot == std::string::npos || last_dot == 0) return name;
  return name.substr(name.rfind('.', last_dot - 1) + 1);
}

std::string OwnName(const Config& config) {
  return config.url.empty() ? "" : HostName(config.url.substr(config.scheme().size()));
}

}  // namespace

bool IsSessionId(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string HostName(std::string_view authority) {
  std::optional<HostPort> parsed = HostPort::Parse(authority);
  if (!parsed) parsed = HostPort::Parse(Cat(authority, ":0"));
  return parsed ? absl::AsciiStrToLower(parsed->host) : "";
}

std::optional<GuestPort> ParsePreviewHost(const Config& config, std::string_view authority) {
  if (config.preview_domain.empty() || !IsAuthority(authority)) return std::nullopt;
  const std::string name = HostName(authority);
  absl::string_view label = name;
  if (!absl::ConsumeSuffix(&label, "." + HostName(config.preview_domain))) return std::nullopt;
  const size_t dash = label.find('-');
  int port = 0;
  if (dash == std::string::npos || label.front() == '0' ||
      !absl::SimpleAtoi(label.substr(0, dash), &port) || port > UINT16_MAX ||
      !IsSessionId(ToStd(label.substr(dash + 1)))) {
    return std::nullopt;
  }
  return GuestPort{std::string(label.substr(dash + 1)), static_cast<uint16_t>(port)};
}

Status CheckHost(const Config& config, std::string_view authority) {
  const std::string name = IsAuthority(authority) ? HostName(authority) : "";
  const bool among_previews =
      !config.preview_domain.empty() && name.ends_with("." + HostName(config.preview_domain));
  if (!name.empty() && !among_previews &&
      (name == "localhost" || IsAddress(name) || name == OwnName(config) ||
       (config.tls && config.tls->Covers(name)))) {
    return OkStatus();
  }
  return WithHttpStatus(421, absl::PermissionDeniedError(
                                 Cat("this gateway does not answer to the host ", Quoted(authority),
                                     among_previews ? ", which is no PORT-SESSION of a preview"
                                                    : "; its operator can name it with --url")));
}

StatusOr<std::string> ParseOrigin(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text)));
  absl::string_view rest = absl::StripSuffix(lower, "/");
  const bool secure = absl::ConsumePrefix(&rest, "https://");
  if ((!secure && !absl::ConsumePrefix(&rest, "http://")) || !IsAuthority(ToStd(rest))) {
    return absl::InvalidArgumentError(
        Cat(Quoted(text), " is not an origin, such as https://example.org:8443"));
  }
  return Cat(secure ? "https://" : "http://", absl::StripSuffix(rest, secure ? ":443" : ":80"));
}

Status CheckPreviewDomain(const Config& config) {
  if (config.preview_domain.empty()) return OkStatus();
  const std::string domain = HostName(config.preview_domain);
  if (!IsAuthority(config.preview_domain) || IsAddress(domain)) {
    return absl::InvalidArgumentError(
        Cat(Quoted(config.preview_domain),
            " is not a domain, such as example.net or example.net:8443"));
  }
  const std::string own = OwnName(config);
  if (domain == "localhost" || LastTwoLabels(domain) != LastTwoLabels(own)) return OkStatus();
  return absl::InvalidArgumentError(
      Cat("a guest's page under ", Quoted(domain), " could set cookies for ", Quoted(own),
          "; give previews a domain that is not under ", Quoted(LastTwoLabels(own))));
}

}  // namespace snapvm::gateway
