// A guest's port at a URL of its own. docs/previews.md is its manual.
#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "clients/cpp/transport.h"
#include "clients/gateway/errors.h"
#include "clients/gateway/preview/browser.h"
#include "clients/gateway/preview/cookies.h"
#include "clients/gateway/preview/link.h"
#include "clients/gateway/preview/pages.h"
#include "clients/gateway/preview/relay.h"
#include "clients/gateway/routes.h"
#include "proto/errors.h"
#include "snapvm/v1/port.pb.h"

namespace snapvm::gateway {
namespace preview {
namespace {

using PortCall = std::shared_ptr<sdk::Call>;

// Not Client::ConnectPort, whose writes have no deadline.
StatusOr<PortCall> ConnectAs(Call& call, const GuestPort& guest, const std::string& secret) {
  if (!IsSecret(secret)) return Error(v1::TOKEN_INVALID, "the token is malformed");
  ASSIGN_OR_RETURN(const Client daemon, call.Daemon(secret));
  v1::ConnectRequest request;
  request.mutable_start()->set_session(guest.session_id);
  request.mutable_start()->set_port(guest.port);
  sdk::Transport& transport = *daemon.transport();
  ASSIGN_OR_RETURN(PortCall port, transport.Open("PortService/Connect", request, /*last=*/false));
  v1::ConnectResponse response;
  RETURN_IF_ERROR(port->Read(response, transport.WorkDeadline()).status());
  if (!response.connected()) return sdk::ProtocolError("a port did not say 'connected'");
  return port;
}

// The secret that the visitor shows. Empty if there is none that counts.
StatusOr<std::string> FindCredential(const Call& call, const Visit& visit) {
  constexpr std::string_view kAlias = "e2b_";
  if (const std::string given = call.Header(kTokenHeader); !given.empty()) {
    return given.starts_with(kAlias) ? "snapvm_" + given.substr(kAlias.size()) : given;
  }
  const Headers& request = call.http().request().headers;
  if (!SupportsCookie(visit) || !IsOwnRequest(visit, request)) return "";
  std::string secret = FindAccessCookie(visit.secure(), request);
  if (!secret.empty() && request.Has("Service-Worker")) {
    return ForVisitor(absl::PermissionDeniedError(
        "A private preview cannot have a service worker, which would see the next link's token"));
  }
  return secret;
}

StatusOr<PortCall> Admit(Call& call, Visit& visit) {
  StatusOr<std::string> secret = FindCredential(call, visit);
  Status refusal = secret.status();
  if (secret.ok() && !secret->empty() && !secret->starts_with(kPublishedPrefix)) {
    StatusOr<PortCall> port = ConnectAs(call, visit.guest, *secret);
    visit.is_private = port.ok();
    if (port.ok()) call.http().MarkAuthenticated();
    if (!IsRefusal(port.status())) return port;
    refusal = port.status();
  }
  // Such a visitor is a stranger still, whose connection may be closed to make room for another.
  StatusOr<PortCall> port = ConnectAs(call, visit.guest, kPublishedPrefix + visit.guest.session_id);
  if (IsRefusal(port.status()) && !refusal.ok()) return refusal;
  return port;
}

// Lets the pages that may call the gateway send a token here, and read why they were refused.
// Returns whether the request is the preflight for that, which cannot itself carry the token.
bool AllowTrustedPage(Call& call) {
  const std::string origin = call.Header("Origin");
  if (std::ranges::count(call.config().allowed_origins, origin) == 0) return false;
  call.http().default_headers().Set("Access-Control-Allow-Origin", origin);
  return call.http().request().method == "OPTIONS" &&
         absl::StrContains(absl::AsciiStrToLower(call.Header("Access-Control-Request-Headers")),
                           absl::AsciiStrToLower(kTokenHeader));
}

Status Serve(Call& call, VisitCounter& visits, Visit& visit) {
  if (visit.at_own_origin && AllowTrustedPage(call)) {
    return call.http().Respond(
        204, {{"Access-Control-Allow-Methods", call.Header("Access-Control-Request-Method")},
              {"Access-Control-Allow-Headers", call.Header("Access-Control-Request-Headers")}});
  }
  if (!IsSessionId(visit.guest.session_id)) {
    return ForVisitor(absl::InvalidArgumentError("E2b-Sandbox-Id must be a sandbox's id"));
  }
  if (call.http().request().method == "CONNECT") {
    return ForVisitor(absl::UnimplementedError("A preview is no proxy, and takes no CONNECT"));
  }
  if (std::optional<Status> followed = FollowLink(call, visit)) return *std::move(followed);
  ASSIGN_OR_RETURN(const PortCall port, Admit(call, visit));
  // Only now, so that a stranger can neither fill nor see the count of a private session.
  if (!visits.Enter(visit.guest.session_id)) {
    return ForVisitor(absl::ResourceExhaustedError(
        Cat("The sandbox is at its limit of ", kMaxVisitsPerSession, " open requests")));
  }
  const absl::Cleanup leave = [&] { visits.Leave(visit.guest.session_id); };
  return ForVisitor(Relay(visit, call.http(), *port));
}

}  // namespace
}  // namespace preview

Status ServePreview(Call& call, preview::VisitCounter& visits, const GuestPort& guest,
                    bool at_own_origin) {
  ASSIGN_OR_RETURN(std::string origin, ParseOrigin(call.config().scheme() + call.Header("Host")));
  preview::Visit visit{guest, at_own_origin, std::move(origin)};
  Status status = preview::Serve(call, visits, visit);
  if (!status.ok() && !call.http().begun()) {
    preview::RespondFailure(call, visit, status).IgnoreError();
  }
  return status;
}

}  // namespace snapvm::gateway
