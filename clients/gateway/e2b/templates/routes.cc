#include "clients/gateway/routes.h"

#include <memory>

#include "clients/gateway/e2b/templates/handlers.h"
#include "clients/gateway/e2b/templates/uploads.h"
#include "clients/gateway/errors.h"

namespace snapvm::gateway {

void AddTemplateRoutes(Router& router) {
  const auto with_runners = [runners = std::make_shared<BuildRunners>()](auto handler) {
    return [=](Call& call, const Caller& caller) { return handler(call, caller, *runners); };
  };
  for (const char* path : {"/v2/templates", "/v3/templates"}) {
    router.AddWithKey("POST", path, RequestTemplateBuild);
  }
  router.AddWithKey("GET", "/templates/*/files/*", AnswerUploadLink);
  router.Add("PUT", "/templates/uploads", ReceiveUpload);
  router.AddWithKey("POST", "/v2/templates/*/builds/*", with_runners(StartTemplateBuild));
  router.AddWithKey("GET", "/templates/*/builds/*/status", with_runners(GetTemplateBuildStatus));
  router.AddWithKey("GET", "/templates/*/builds/*/logs", with_runners(GetTemplateBuildLogs));

  for (const char* path : {"/templates", "/v2/templates"})
    router.AddWithKey("GET", path, ListTemplates);
  router.AddWithKey("GET", "/templates/*", GetTemplate);
  router.AddWithKey("DELETE", "/templates/*", DeleteTemplate);
  router.AddWithKey("GET", "/templates/aliases/*", GetTemplateAlias);
  router.AddWithKey("GET", "/templates/*/tags", ListTemplateTags);
  router.AddWithKey("POST", "/templates/tags", AssignTemplateTags);
  router.AddWithKey("DELETE", "/templates/tags", RemoveTemplateTags);
  for (const char* path : {"/templates/*", "/v2/templates/*"}) {
    router.Add("PATCH", path, [](Call&) { return NotImplemented("public templates"); });
  }
}

}  // namespace snapvm::gateway
