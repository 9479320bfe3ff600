// Templates that exist: lists, descriptions and deletion.
#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "clients/gateway/e2b/pages.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/base_image.h"
#include "clients/gateway/e2b/templates/handlers.h"
#include "clients/gateway/e2b/templates/record.h"
#include "clients/gateway/e2b/templates/workspace.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

Duration MadeAt(const v1::Image& image) { return Between({}, image.create_time()); }

bool IsOpenToAll(const v1::Image& image) {
  return TemplateOwner(image).empty() && image.snapshot().empty();
}

// With the daemon's defaults, for an image that has no size of its own.
Json DescribeTemplateBuild(const v1::Image& image) {
  const v1::Machine& machine = image.machine();
  const std::string made = FormatTime(image.create_time());
  return {{"buildID", TemplateBuildId(image)},
          {"cpuCount", std::max(machine.cpus(), 1U)},
          {"memoryMB", image.has_machine() ? machine.memory_bytes() / kMiB : 512},
          {"diskSizeMB", std::max(machine.disk_bytes(), image.disk_bytes()) / kMiB},
          {"envdVersion", kEnvdVersion},
          {"createdAt", made},
          {"updatedAt", made}};
}

// `tags` is not empty.
Json DescribeTemplate(const std::vector<v1::Image>& tags) {
  const v1::Image& image = *std::ranges::max_element(tags, {}, [](const v1::Image& each) {
    return std::pair(TemplateTag(each) == kDefaultTag, MadeAt(each));
  });
  std::set<std::string> builds;
  for (const v1::Image& each : tags) builds.insert(TemplateBuildId(each));
  const std::string name = TemplateName(image);
  const std::string owner = TemplateOwner(image);
  Json description = DescribeTemplateBuild(image);
  description.update(
      {{"templateID", name},
       {"aliases", Json::array({name})},
       {"names", Json::array({owner.empty() ? name : Cat(owner, "/", name)})},
       {"public", IsOpenToAll(image)},
       {"buildStatus", "ready"},
       {"buildCount", builds.size()},
       {"createdAt", FormatTime(std::ranges::min_element(tags, {}, MadeAt)->create_time())},
       {"createdBy", nullptr},
       {"lastSpawnedAt", nullptr},
       {"spawnCount", 0}});
  return description;
}

// The one image that a name with a tag stands for, or else all of the template's.
StatusOr<std::vector<v1::Image>> FindNamedImages(const Client& daemon, const std::string& name) {
  if (name.find(':') == std::string::npos) return FindTemplateTags(daemon, name);
  ASSIGN_OR_RETURN(v1::Image image, FindTemplate(daemon, name));
  return std::vector{std::move(image)};
}

}  // namespace

Status ListTemplates(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, caller.daemon.ListImages());
  std::map<std::string, std::vector<v1::Image>> templates;
  for (const v1::Image& image : images) {
    const std::string owner = TemplateOwner(image);
    if (image.labels().contains(kPulledLabel) || (!owner.empty() && owner != caller.token.name())) {
      continue;
    }
    templates[Cat(owner, "/", TemplateName(image))].push_back(image);
  }
  Listing listing;
  Json all = Json::array();
  for (const auto& [name, tags] : templates) {
    all.push_back(DescribeTemplate(tags));
    listing.emplace(PageKey(std::ranges::min_element(tags, {}, MadeAt)->create_time(), name),
                    all.back());
  }
  if (call.target.segments[0] != "v2") return call.RespondJson(200, all);
  return RespondWithPage(call, std::move(listing), /*newest_first=*/true);
}

Status GetTemplate(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(std::vector<v1::Image> tags, FindNamedImages(caller.daemon, call.captures[0]));
  Json description = DescribeTemplate(tags);
  std::ranges::sort(tags, std::greater(), MadeAt);
  std::set<std::string> seen;
  for (const v1::Image& image : tags) {
    if (!seen.insert(TemplateBuildId(image)).second) continue;
    Json build = DescribeTemplateBuild(image);
    build.update({{"status", "ready"}, {"finishedAt", FormatTime(image.create_time())}});
    description["builds"].push_back(std::move(build));
  }
  return call.RespondJson(200, description);
}

Status GetTemplateAlias(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const std::vector<v1::Image> tags,
                   FindNamedImages(caller.daemon, call.captures[0]));
  return call.RespondJson(
      200, {{"templateID", TemplateName(tags[0])}, {"public", IsOpenToAll(tags[0])}});
}

Status DeleteTemplate(Call& call, const Caller& caller) {
  const std::string& name = call.captures[0];
  // A build that went on would bring the template back.
  bool cancelled = false;
  if (const StatusOr<TemplateRef> ref = ParseTemplateRef(name);
      ref.ok() && ref->tag.empty() && (ref->owner.empty() || ref->owner == caller.token.name())) {
    ASSIGN_OR_RETURN(const std::vector<BuildRecord> builds,
                     BuildRecord::ListLive(caller, ref->name));
    for (const BuildRecord& build : builds) {
      RETURN_IF_ERROR(build.Close());
      RETURN_IF_ERROR(BuildWorkspace::Remove(caller, build.id()));
      cancelled = true;
    }
  }
  const StatusOr<std::vector<v1::Image>> images = FindNamedImages(caller.daemon, name);
  if (cancelled && absl::IsNotFound(images.status())) return call.RespondNoContent();
  RETURN_IF_ERROR(images.status());
  for (const v1::Image& image : *images) {
    v1::DeleteImageRequest request;
    request.set_name(image.name());
    RETURN_IF_ERROR(caller.daemon.DeleteImage(request));
  }
  return call.RespondNoContent();
}

}  // namespace snapvm::gateway
