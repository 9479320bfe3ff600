#include "clients/gateway/gateway.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "clients/gateway/errors.h"
#include "clients/gateway/routes.h"

namespace snapvm::gateway {
namespace {

bool IsServedByGateway(int port) { return port == kGuestApiPort || port == kInterpreterPort; }

// An answer may hold a guest's file, so no browser may run, sniff, frame or keep one.
void SetProtectiveHeaders(Headers& headers) {
  headers.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox");
  headers.Set("X-Content-Type-Options", "nosniff");
  headers.Set("Referrer-Policy", "no-referrer");
  headers.Set("Cache-Control", "no-store");
}

// Browsers name the page behind each request that could change something, or be read.
Status CheckOrigin(Call& call) {
  if (!call.http().request().headers.Has("Origin")) return OkStatus();
  const std::string origin = ParseOrigin(call.Header("Origin")).value_or("");
  if (!origin.empty() && origin == ParseOrigin(call.origin()).value_or("")) return OkStatus();
  if (std::ranges::count(call.config().allowed_origins, origin) == 0) {
    return absl::PermissionDeniedError(Cat("a page at ", Quoted(call.Header("Origin")),
                                           " may not call this gateway; see --allow-origin"));
  }
  Headers& headers = call.http().default_headers();
  headers.Set("Access-Control-Allow-Origin", origin);
  headers.Set("Access-Control-Expose-Headers", "*");
  return OkStatus();
}

Status AnswerPreflight(Call& call) {
  return call.http().Respond(
      204, {{"Access-Control-Allow-Methods", call.Header("Access-Control-Request-Method")},
            {"Access-Control-Allow-Headers", call.Header("Access-Control-Request-Headers")},
            {"Access-Control-Max-Age", "3600"}});
}

void AddUnimplementedRoutes(Router& router) {
  for (const char* feature : {"volumes", "secrets", "teams"}) {
    for (const char* rest : {"", "/*", "/*/*", "/*/*/*"}) {
      router.Add("*", Cat("/", feature, rest),
                 [feature](Call&) { return NotImplemented(Cat("E2B's ", feature)); });
    }
  }
}

}  // namespace

Gateway::Gateway(Client daemon, Config config) : backend_(std::move(daemon), std::move(config)) {
  AddApiRoutes(own_routes_);
  AddSandboxRoutes(own_routes_);
  AddTemplateRoutes(own_routes_);
  AddUnimplementedRoutes(own_routes_);
  AddGuestRoutes(guest_routes_);
  AddInterpreterRoutes(guest_routes_);
}

void Gateway::Handle(Exchange& http) {
  SetProtectiveHeaders(http.default_headers());
  Call call(backend_, http);
  const Status status = Dispatch(call);
  if (status.ok()) return;
  const int code = HttpStatusOf(status);
  // With no query, which may hold a token.
  LogMessage(absl::IsInternal(status) ? LogLevel::kError : LogLevel::kDebug,
             Cat("a request failed: ", status.message()),
             {{"method", http.request().method}, {"path", http.request().path()}});
  if (http.begun()) return;
  call.RespondJson(code, {{"code", code}, {"message", std::string(status.message())}})
      .IgnoreError();
}

Status Gateway::Dispatch(Call& call) const {
  const std::string host = call.Header("Host");
  const std::optional<GuestPort> preview = ParsePreviewHost(call.config(), host);
  if (preview && !IsServedByGateway(preview->port)) {
    return ServePreview(call, visits_, *preview, /*at_own_origin=*/true);
  }
  if (!preview) RETURN_IF_ERROR(CheckHost(call.config(), host));
  RETURN_IF_ERROR(CheckOrigin(call));
  const RequestHead& request = call.http().request();
  if (request.method == "OPTIONS" && request.headers.Has("Access-Control-Request-Method")) {
    return AnswerPreflight(call);
  }
  call.sandbox_id = preview ? preview->session_id : call.Header("E2b-Sandbox-Id");
  if (!preview && request.headers.Has("E2b-Sandbox-Port")) {
    int port = 0;
    if (!absl::SimpleAtoi(call.Header("E2b-Sandbox-Port"), &port) || port < 1 ||
        port > UINT16_MAX) {
      return absl::InvalidArgumentError("E2b-Sandbox-Port must be from 1 to 65535");
    }
    if (!IsServedByGateway(port)) {
      return ServePreview(call, visits_, {call.sandbox_id, static_cast<uint16_t>(port)},
                          /*at_own_origin=*/false);
    }
  }
  return Route(call, /*guest_only=*/preview.has_value());
}

Status Gateway::Route(Call& call, bool guest_only) const {
  const RequestHead& request = call.http().request();
  ASSIGN_OR_RETURN(call.target, Target::Parse(request.target));
  const Handler* handler = guest_routes_.Find(call);
  if (handler == nullptr && !guest_only) handler = own_routes_.Find(call);
  if (handler != nullptr) return (*handler)(call);
  // Not 404, which E2B's SDKs would report as a sandbox that is gone.
  return NotImplemented(Cat(Printable(request.method, 16), " ", Printable(request.path(), 200)));
}

}  // namespace snapvm::gateway
