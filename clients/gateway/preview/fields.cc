#include "clients/gateway/preview/fields.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "clients/gateway/http/parser.h"
#include "clients/gateway/preview/cookies.h"

namespace snapvm::gateway::preview {
namespace {

// In these lists, a name that ends in "-" stands for all that begin so.
constexpr const char* kHopByHop[] = {
    "connection", "content-length", "http2-settings",    "keep-alive", "proxy-",
    "te",         "trailer",        "transfer-encoding", "upgrade"};

constexpr const char* kNotForGuest[] = {
    "e2b-sandbox-", "e2b-traffic-access-token", "expect", "forwarded", "host", "x-forwarded-",
    "x-real-ip"};

// These reach past the guest's origin, report the addresses of later requests and so a link's
// token, or give orders to a proxy before the gateway.
constexpr const char* kNotForVisitor[] = {
    "alt-svc",     "clear-site-data",           "nel",      "report-to",
    "set-cookie2", "strict-transport-security", "x-accel-", "x-sendfile"};

// The gateway's default headers take the place of some of these.
constexpr const char* kNotAtGatewayOrigin[] = {"access-control-",
                                               "cache-control",
                                               "content-security-policy",
                                               "content-security-policy-",
                                               "link",
                                               "referrer-policy",
                                               "refresh",
                                               "reporting-endpoints",
                                               "service-worker-allowed",
                                               "set-cookie",
                                               "www-authenticate",
                                               "x-content-type-options"};

bool IsListed(std::span<const char* const> list, const std::string& name) {
  return std::ranges::any_of(list, [&](std::string_view entry) {
    return entry.ends_with('-') ? name.starts_with(entry) : name == entry;
  });
}

// Calls `take` with each field's name in lower case, unless the field is for this connection alone.
template <typename Take>
void ForEachEndToEnd(const Headers& headers, const Take& take) {
  std::set<std::string> named;
  for (const auto& [name, value] : headers.fields()) {
    if (!absl::EqualsIgnoreCase(name, "Connection")) continue;
    for (const absl::string_view word : absl::StrSplit(value, ',')) {
      named.insert(absl::AsciiStrToLower(absl::StripAsciiWhitespace(word)));
    }
  }
  for (const auto& [name, value] : headers.fields()) {
    const std::string key = absl::AsciiStrToLower(name);
    if (!IsListed(kHopByHop, key) && !named.contains(key)) take(key, name, value);
  }
}

// A client that sends its key with every request must not hand it to the guest. The guest's own
// keys may come in the same fields.
bool HoldsOurSecret(const std::string& key, absl::string_view value) {
  if (key == "referer") return absl::StrContains(value, kLinkParameter);
  if (key == "authorization") {
    value.remove_prefix(value.rfind(' ') + 1);
  } else if (key != "x-api-key" && key != "x-access-token") {
    return false;
  }
  return absl::StartsWith(value, "snapvm_") || absl::StartsWith(value, "e2b_");
}

// A server that ignores X-Forwarded-* redirects to the address that it believes it has.
std::string PublicLocation(const Visit& visit, const std::string& location) {
  for (const std::string& believed :
       {Cat("http://localhost:", visit.guest.port), Cat("http://127.0.0.1:", visit.guest.port),
        Cat("http://", visit.authority())}) {
    absl::string_view rest = location;
    if (absl::ConsumePrefix(&rest, believed) && (rest.empty() || rest.find_first_of("/?#") == 0)) {
      return Cat(visit.origin, rest);
    }
  }
  return location;
}

}  // namespace

bool AsksForWebSocket(const RequestHead& request) {
  return request.upgrade && request.method == "GET" && request.body_bytes == 0 &&
         absl::EqualsIgnoreCase(request.headers.Get("Upgrade"), "websocket");
}

std::string HeadForGuest(const Visit& visit, const RequestHead& request) {
  // Host stays, so that it agrees with Origin, and links that are built from it work.
  const std::string host = visit.authority();
  Headers fields{{"Host", host}};
  ForEachEndToEnd(request.headers,
                  [&](const std::string& key, const std::string& name, const std::string& value) {
                    if (IsListed(kNotForGuest, key) || HoldsOurSecret(key, value)) return;
                    if (key != "cookie") return fields.Add(name, value);
                    // No cookie of the gateway's origin is the guest's.
                    std::string cookies = visit.at_own_origin ? WithoutAccessCookie(value) : "";
                    if (!cookies.empty()) fields.Add(name, std::move(cookies));
                  });
  const size_t colon = host.rfind(':');
  const bool has_port = colon != std::string::npos && !host.ends_with(']');
  fields.Add("X-Forwarded-Host", host);
  fields.Add("X-Forwarded-Port", has_port ? host.substr(colon + 1) : visit.secure() ? "443" : "80");
  fields.Add("X-Forwarded-Proto", visit.secure() ? "https" : "http");
  if (!request.body_bytes) {
    fields.Add("Transfer-Encoding", "chunked");
  } else if (request.headers.Has("Content-Length")) {
    fields.Add("Content-Length", Cat(*request.body_bytes));
  }
  // A connection carries one request, so no visitor can get an answer that was meant for another.
  fields.Add("Connection", AsksForWebSocket(request) ? "Upgrade" : "close");
  if (AsksForWebSocket(request)) fields.Add("Upgrade", "websocket");
  return Cat(request.method, " ", request.target, " HTTP/1.1\r\n", FormatHeaders(fields));
}

Headers FieldsForVisitor(const Visit& visit, const Headers& answer) {
  Headers fields;
  ForEachEndToEnd(answer,
                  [&](const std::string& key, const std::string& name, const std::string& value) {
                    // Event streams need that one to get through nginx.
                    if (IsListed(kNotForVisitor, key) && key != "x-accel-buffering") return;
                    if (!visit.at_own_origin && IsListed(kNotAtGatewayOrigin, key)) return;
                    if (key != "set-cookie") {
                      fields.Add(name, key == "location" ? PublicLocation(visit, value) : value);
                    } else if (std::optional<std::string> cookie = ConfineCookie(value)) {
                      fields.Add(name, *std::move(cookie));
                    }
                  });
  // A browser has one cache for all previews, and a proxy has one for all visitors.
  if (visit.is_private) fields.Add("Vary", Cat("Sec-Fetch-Site, Cookie, ", kTokenHeader));
  return fields;
}

}  // namespace snapvm::gateway::preview
