#include "clients/gateway/preview/link.h"

#include <algorithm>

#include "base/sha256.h"
#include "base/text.h"
#include "clients/gateway/preview/browser.h"
#include "clients/gateway/preview/cookies.h"
#include "clients/gateway/preview/pages.h"
#include "proto/errors.h"

namespace snapvm::gateway::preview {
namespace {

// The redirect of a link that was clicked on another site is still that site's request, for which
// the cookie does not count. So it leads to a page of ours, and this parameter proves that it did.
constexpr char kArrivalParameter[] = "snapvm_arrival";

std::string ArrivalProof(const std::string& secret) {
  return Sha256Hex(Cat(kArrivalParameter, ":", secret)).substr(0, 32);
}

Status BadLink(std::string_view cause) {
  return ForVisitor(absl::InvalidArgumentError(ToAbsl(cause)));
}

Status TradeToken(Call& call, const Visit& visit, const TakenParameter& link) {
  const RequestHead& request = call.http().request();
  if (!SupportsCookie(visit)) {
    return BadLink("A link works only at the preview's own address, with TLS or under localhost");
  }
  if (request.method != "GET" && request.method != "HEAD") return BadLink("Open a link with GET");
  if (!IsSecret(link.value)) return Error(v1::TOKEN_INVALID, "a link's token is malformed");
  ASSIGN_OR_RETURN(const Caller caller, call.Authenticate(link.value));
  const v1::Scope& scope = caller.token.scope();
  // Addresses end up in histories and logs, so nobody should get used to putting more there.
  if (!caller.token.has_scope() || scope.guest() || !scope.program().empty()) {
    return BadLink("A link takes only a token for ports alone, as 'snapctl preview' makes");
  }
  if (scope.session() != visit.guest.session_id ||
      (!scope.all_ports() && scope.port() != visit.guest.port)) {
    return Error(v1::NOT_PERMITTED, "a link's token is for another preview");
  }
  std::optional<std::chrono::seconds> lifetime;
  if (caller.token.has_expire_time()) {
    const int64_t left = caller.token.expire_time().seconds() + 1 - time(nullptr);
    lifetime = std::chrono::seconds(std::max<int64_t>(left, 1));
  }
  // With the origin, since a target such as //example.org would lead elsewhere.
  std::string location = visit.origin + link.rest;
  if (!IsOwnRequest(visit, request.headers)) {
    absl::StrAppend(&location, link.rest.find('?') == std::string::npos ? "?" : "&",
                    kArrivalParameter, "=", ArrivalProof(link.value));
  }
  return call.http().Respond(
      303, {{"Location", location},
            {"Set-Cookie", MakeAccessCookie(visit.secure(), link.value, lifetime)}});
}

}  // namespace

std::optional<Status> FollowLink(Call& call, const Visit& visit) {
  const RequestHead& request = call.http().request();
  if (const auto link = TakeParameter(request.target, kLinkParameter)) {
    return TradeToken(call, visit, *link);
  }
  const auto arrival = TakeParameter(request.target, kArrivalParameter);
  if (!arrival) return std::nullopt;
  const std::string secret = FindAccessCookie(visit.secure(), request.headers);
  if (!SupportsCookie(visit) || secret.empty() || arrival->value != ArrivalProof(secret)) {
    return BadLink("The browser has not kept this preview's cookie; open the link in a tab");
  }
  return RespondOnward(call, visit, arrival->rest);
}

}  // namespace snapvm::gateway::preview
