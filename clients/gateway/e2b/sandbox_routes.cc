#include "base/text.h"
#include "clients/gateway/e2b/describe.h"
#include "clients/gateway/e2b/sandboxes.h"
#include "clients/gateway/errors.h"
#include "clients/gateway/routes.h"

namespace snapvm::gateway {
namespace {

Status GetSandbox(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const v1::Session session, FindSandbox(call, caller));
  return call.RespondJson(200, SandboxDetail(session, call.config()));
}

}  // namespace

void AddSandboxRoutes(Router& router) {
  const auto add = [&](const char* method, const std::string& path,
                       Status (*handle)(Call&, const Caller&)) {
    router.Add(method, path, [handle](Call& call) -> Status {
      ASSIGN_OR_RETURN(const Caller caller, call.Authenticate());
      return handle(call, caller);
    });
  };
  for (const char* version : {"", "/v2"}) {
    add("POST", Cat(version, "/sandboxes"), CreateSandbox);
    add("POST", Cat(version, "/sandboxes/*/connect"), ConnectSandbox);
  }
  add("GET", "/sandboxes", ListRunningSandboxes);
  add("GET", "/v2/sandboxes", ListSandboxes);
  add("GET", "/sandboxes/*", GetSandbox);
  add("DELETE", "/sandboxes/*", KillSandbox);
  add("POST", "/sandboxes/*/fork", ForkSandbox);
  add("POST", "/sandboxes/*/pause", PauseSandbox);
  add("POST", "/sandboxes/*/resume", ResumeSandbox);
  add("POST", "/sandboxes/*/timeout", SetSandboxTimeout);
  add("PUT", "/sandboxes/*/network", SetSandboxNetwork);
  add("GET", "/sandboxes/*/metrics", GetSandboxMetrics);
  add("POST", "/sandboxes/*/snapshots", CreateSandboxSnapshot);
  add("GET", "/snapshots", ListSandboxSnapshots);
  router.Add("GET", "/sandboxes/metrics",
             [](Call&) { return NotImplemented("the metrics of several sandboxes in one call"); });
}

}  // namespace snapvm::gateway
