#include "clients/gateway/routes.h"

#include <memory>

#include "clients/gateway/e2b/templates/handlers.h"
#include "clients/gateway/e2b/templates/uploads.h"
#include "clients/gateway/errors.h"

namespace snapvm::gateway {

void AddTemplateRoutes(Router& router) {
  const auto add = [&](const char* method, const char* path,
                       std::function<Status(Call&, const Caller&)> handler) {
    router.Add(method, path, [handler = std::move(handler)](Call& call) -> Status {
      ASSIGN_OR_RETURN(const Caller caller, call.Authenticate());
      return handler(call, caller);
    });
  };
  const auto with_runners = [runners = std::make_shared<BuildRunners>()](auto handler) {
    return [=](Call& call, const Caller& caller) { return handler(call, caller, *runners); };
  };
  for (const char* path : {"/v2/templates", "/v3/templates"}) {
    add("POST", path, RequestTemplateBuild);
  }
  add("GET", "/templates/*/files/*", AnswerUploadLink);
  router.Add("PUT", "/templates/uploads", ReceiveUpload);
  add("POST", "/v2/templates/*/builds/*", with_runners(StartTemplateBuild));
  add("GET", "/templates/*/builds/*/status", with_runners(GetTemplateBuildStatus));
  add("GET", "/templates/*/builds/*/logs", with_runners(GetTemplateBuildLogs));

  for (const char* path : {"/templates", "/v2/templates"}) add("GET", path, ListTemplates);
  add("GET", "/templates/*", GetTemplate);
  add("DELETE", "/templates/*", DeleteTemplate);
  add("GET", "/templates/aliases/*", GetTemplateAlias);
  add("GET", "/templates/*/tags", ListTemplateTags);
  add("POST", "/templates/tags", AssignTemplateTags);
  add("DELETE", "/templates/tags", RemoveTemplateTags);
  for (const char* path : {"/templates/*", "/v2/templates/*"}) {
    router.Add("PATCH", path, [](Call&) { return NotImplemented("public templates"); });
  }
}

}  // namespace snapvm::gateway
