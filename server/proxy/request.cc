#include "server/proxy/request.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "policy/request_forms.h"
#include "server/net/address.h"
#include "storage/object.h"

namespace snapvm::server::proxy {
namespace {

// With these, some servers take a request for another method, path or host.
constexpr std::string_view kOverrides[] = {
    "x-http-method-override", "x-http-method",    "x-method-override",
    "x-original-method",      "x-original-url",   "x-original-uri",
    "x-rewrite-url",          "x-forwarded-host", "forwarded"};

Status Ambiguous(std::string_view clause) { return absl::InvalidArgumentError(ToAbsl(clause)); }

Status CheckMethod(const std::string& method) {
  if (method == "CONNECT") return Ambiguous("it asks for a tunnel; connect without a proxy");
  const auto allowed = [](char c) { return absl::ascii_isupper(c) || c == '-' || c == '_'; };
  if (method.size() > 32 || !std::ranges::all_of(method, allowed) || method == policy::kWebSocket) {
    return Ambiguous(Cat(Quoted(method), " is not a method in capital letters"));
  }
  return OkStatus();
}

Status CheckAuthority(std::string_view authority, const Destination& destination) {
  const size_t colon = std::min(authority.find(':'), authority.size());
  const std::string_view port = authority.substr(colon);
  if (net::CanonicalName(authority.substr(0, colon)) == destination.host &&
      (port.empty() || port == Cat(":", destination.port))) {
    return OkStatus();
  }
  return absl::PermissionDeniedError(Cat("it asked for the host ", Quoted(authority)));
}

// The target without any scheme and host.
StatusOr<std::string> LocalPart(std::string_view target, const Destination& destination,
                                bool secure) {
  const std::string_view scheme = secure ? "https://" : "http://";
  if (!absl::StartsWithIgnoreCase(ToAbsl(target), ToAbsl(scheme))) return std::string(target);
  target.remove_prefix(scheme.size());
  const size_t end = std::min(target.find_first_of("/?"), target.size());
  RETURN_IF_ERROR(CheckAuthority(target.substr(0, end), destination));
  return Cat(target.substr(end).starts_with('/') ? "" : "/", target.substr(end));
}

Status CheckNoOverride(const Head& head, const policy::Target& target) {
  for (const Field& field : head.fields) {
    // CGI and its heirs make one name of both spellings.
    const std::string name =
        absl::StrReplaceAll(absl::AsciiStrToLower(field.name), {{"_", "-"}, {".", "-"}});
    const bool disguised = !absl::EqualsIgnoreCase(name, field.name) &&
                           (name == "content-length" || name == "transfer-encoding");
    if (disguised || std::ranges::count(kOverrides, name) > 0) {
      return Ambiguous(Cat("its header ", field.name, " could make it another request"));
    }
  }
  for (const absl::string_view each : absl::StrSplit(target.query, absl::ByAnyChar("?&;"))) {
    const std::string name = policy::PercentDecoded(ToStd(each.substr(0, each.find('='))));
    if (absl::EqualsIgnoreCase(name, "_method")) {
      return Ambiguous("its parameter _method could make it another request");
    }
  }
  return OkStatus();
}

}  // namespace

std::string Request::Key() const {
  std::string text = Cat(line.method, "\n", Origin(), head.target, "\n");
  for (const std::string_view range : head.Values("range")) text += Cat(range, "\n");
  return std::string(storage::ObjectId::Of(text).bytes());
}

StatusOr<Request> CheckRequest(Head head, const Destination& destination, bool secure) {
  RETURN_IF_ERROR(CheckMethod(head.method));
  const std::vector<std::string_view> hosts = head.Values("host");
  if (hosts.size() != 1) return Ambiguous(hosts.empty() ? "it has no Host" : "it has two Hosts");
  RETURN_IF_ERROR(CheckAuthority(hosts[0], destination));
  const std::string host(hosts[0]);
  ASSIGN_OR_RETURN(const std::string local, LocalPart(head.target, destination, secure));
  ASSIGN_OR_RETURN(policy::Target target, policy::ParseTarget(local));
  RETURN_IF_ERROR(CheckNoOverride(head, target));

  // Any other upgrade is only an offer, and the client goes on without it.
  const bool websocket =
      head.method == "GET" && !head.has_body && head.HasItem("upgrade", "websocket");
  Request request{{destination, secure, {websocket ? policy::kWebSocket : head.method}}};
  request.expects_invitation = head.HasItem("expect", "100-continue") && !head.version_1_0;
  head.target = target.path + target.query;
  head.RemoveHopFields();
  head.Remove("expect");
  head.Set("Host", host);
  if (head.has_body && !head.length) head.Set("Transfer-Encoding", "chunked");
  if (websocket) {
    head.Set("Connection", "Upgrade");
    head.Set("Upgrade", "websocket");
  } else if (head.has_body && std::ranges::count(policy::kReadMethods, head.method) > 0) {
    // A server that expects no body here would take it for the next request.
    head.Set("Connection", "close");
  }
  request.line.target = std::move(target);
  request.head = std::move(head);
  return request;
}

}  // namespace snapvm::server::proxy
