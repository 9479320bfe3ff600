// The handlers of E2B's template API.
#pragma once

#include <string>
#include <vector>

#include "clients/gateway/call.h"
#include "clients/gateway/e2b/templates/names.h"
#include "clients/gateway/e2b/templates/runners.h"

namespace snapvm::gateway {

inline constexpr size_t kMaxTagsPerCall = 32;

// builds.cc
Status RequestTemplateBuild(Call& call, const Caller& caller);
Status StartTemplateBuild(Call& call, const Caller& caller, BuildRunners& runners);
Status GetTemplateBuildStatus(Call& call, const Caller& caller, BuildRunners& runners);
Status GetTemplateBuildLogs(Call& call, const Caller& caller, BuildRunners& runners);

// catalog.cc
Status ListTemplates(Call& call, const Caller& caller);
Status GetTemplate(Call& call, const Caller& caller);
Status GetTemplateAlias(Call& call, const Caller& caller);
Status DeleteTemplate(Call& call, const Caller& caller);

// tags.cc
Status ListTemplateTags(Call& call, const Caller& caller);
Status AssignTemplateTags(Call& call, const Caller& caller);
Status RemoveTemplateTags(Call& call, const Caller& caller);

// In lower case, and each once.
StatusOr<std::vector<std::string>> ParseTemplateTags(const std::vector<std::string>& texts);

// Refuses a namespace that is not the caller's, and to replace an image that is no template's.
Status CheckMayTag(const Caller& caller, const TemplateRef& ref,
                   const std::vector<std::string>& tags);

}  // namespace snapvm::gateway
