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
  for (const char* version : {"", "/v2"}) {
    router.AddWithKey("POST", Cat(version, "/sandboxes"), CreateSandbox);
    router.AddWithKey("POST", Cat(version, "/sandboxes/*/connect"), ConnectSandbox);
  }
  router.AddWithKey("GET", "/sandboxes", ListRunningSandboxes);
  router.AddWithKey("GET", "/v2/sandboxes", ListSandboxes);
  router.AddWithKey("GET", "/sandboxes/*", GetSandbox);
  router.AddWithKey("DELETE", "/sandboxes/*", KillSandbox);
  router.AddWithKey("POST", "/sandboxes/*/fork", ForkSandbox);
  router.AddWithKey("POST", "/sandboxes/*/pause", PauseSandbox);
  router.AddWithKey("POST", "/sandboxes/*/resume", ResumeSandbox);
  router.AddWithKey("POST", "/sandboxes/*/timeout", SetSandboxTimeout);
  router.AddWithKey("PUT", "/sandboxes/*/network", SetSandboxNetwork);
  router.AddWithKey("GET", "/sandboxes/*/metrics", GetSandboxMetrics);
  router.AddWithKey("POST", "/sandboxes/*/snapshots", CreateSandboxSnapshot);
  router.AddWithKey("GET", "/snapshots", ListSandboxSnapshots);
  router.Add("GET", "/sandboxes/metrics",
             [](Call&) { return NotImplemented("the metrics of several sandboxes in one call"); });
}

}  // namespace snapvm::gateway
