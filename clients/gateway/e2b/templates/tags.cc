// A template's tags, each of which is an image.
#include <algorithm>

#include "base/text.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/handlers.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

// Once the session that made a snapshot is purged, an agent can reach it only by starting its
// image.
Status CommitThroughSession(const Client& daemon, const v1::Image& image,
                            v1::CommitImageRequest commit) {
  v1::CreateSessionRequest create;
  create.set_image(image.name());
  *create.mutable_settings()->mutable_ttl() = ToProto(std::chrono::minutes(1));
  (*create.mutable_labels())[kBuildLabel] = "tag";
  ASSIGN_OR_RETURN(const v1::Session session, daemon.CreateSession(create));
  commit.set_ref(session.id());
  Status status = daemon.CommitImage(commit).status();
  v1::DeleteSessionRequest remove;
  remove.set_session(session.id());
  status.Update(daemon.DeleteSession(remove));
  return status;
}

// A copy keeps its labels, so it serves only where its name says what its tag is. Otherwise the
// snapshot is committed again.
Status CopyToTag(const Client& daemon, const v1::Image& image, const TemplateRef& ref,
                 const std::string& tag) {
  const std::string name = ImageNameFor(ref.name, tag);
  if (!IsShortenedImageName(name)) {
    v1::RenameImageRequest copy;
    copy.set_name(image.name());
    copy.set_new_name(name);
    copy.set_replace(true);
    copy.set_keep_old_name(true);
    return daemon.RenameImage(copy).status();
  }
  if (image.snapshot().empty()) {
    return absl::InvalidArgumentError(Cat("the tag ", Quoted(tag), " is too long for the image ",
                                          Quoted(image.name()), ", which no template build made"));
  }
  v1::CommitImageRequest commit;
  commit.set_ref(image.snapshot());
  commit.set_name(name);
  commit.set_with_memory(true);
  const v1::ImageConfig& config = image.config();
  v1::ImageOptions& options = *commit.mutable_options();
  options.set_replace(true);
  *options.mutable_environment() = config.environment();
  options.set_user(config.user());
  options.set_directory(config.directory());
  // Any other form of command came with the snapshot, and does so again.
  const auto is_script = [](const auto& argv) {
    return argv.size() == 3 && argv[0] == "/bin/sh" && argv[1] == "-c";
  };
  if (config.start_command().empty()) options.set_start("");
  if (is_script(config.start_command())) options.set_start(config.start_command(2));
  if (is_script(config.ready_command())) options.set_ready(config.ready_command(2));
  if (config.has_ready_timeout()) *options.mutable_ready_timeout() = config.ready_timeout();
  auto& labels = *options.mutable_labels() = image.labels();
  labels[kImageNameLabel] = ref.name;
  labels[kImageTagLabel] = tag;
  labels[kImageBuildLabel] = TemplateBuildId(image);
  const Status committed = daemon.CommitImage(commit).status();
  return absl::IsNotFound(committed) ? CommitThroughSession(daemon, image, commit) : committed;
}

}  // namespace

StatusOr<std::vector<std::string>> ParseTemplateTags(const std::vector<std::string>& texts) {
  if (texts.empty() || texts.size() > kMaxTagsPerCall) {
    return absl::InvalidArgumentError(Cat("give 1 to ", kMaxTagsPerCall, " tags"));
  }
  std::vector<std::string> tags;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(std::string tag, ParseTemplateTag(text));
    if (std::ranges::count(tags, tag) == 0) tags.push_back(std::move(tag));
  }
  return tags;
}

Status CheckMayTag(const Caller& caller, const TemplateRef& ref,
                   const std::vector<std::string>& tags) {
  if (!ref.owner.empty() && ref.owner != caller.token.name()) {
    return absl::InvalidArgumentError(
        Cat("a template's namespace must be its token's name, ", Quoted(caller.token.name())));
  }
  for (const std::string& tag : tags) {
    const StatusOr<v1::Image> image = caller.daemon.GetImage(ImageNameFor(ref.name, tag));
    if (absl::IsNotFound(image.status())) continue;
    RETURN_IF_ERROR(image.status());
    const bool only_hides = TemplateOwner(*image).empty() && caller.token.role() != v1::ROLE_ADMIN;
    if (!only_hides && tag == kDefaultTag && !image->labels().contains(kImageNameLabel)) {
      return absl::AlreadyExistsError(Cat("the image ", Quoted(image->name()),
                                          " was not built as a template; choose another name, or "
                                          "remove it with 'snapctl image rm'"));
    }
  }
  return OkStatus();
}

Status ListTemplateTags(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images,
                   FindTemplateTags(caller.daemon, call.captures[0]));
  Json tags = Json::array();
  for (const v1::Image& image : images) {
    tags.push_back({{"tag", TemplateTag(image)},
                    {"buildID", TemplateBuildId(image)},
                    {"createdAt", FormatTime(image.create_time())}});
  }
  return call.RespondJson(200, tags);
}

Status AssignTemplateTags(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const Json json, call.ReadJson());
  const JsonFields body(json);
  const std::string target = body.String("target");
  const std::vector<std::string> texts = body.Strings("tags");
  RETURN_IF_ERROR(body.status());
  ASSIGN_OR_RETURN(const TemplateRef ref, ParseTemplateRef(target));
  ASSIGN_OR_RETURN(const std::vector<std::string> tags, ParseTemplateTags(texts));
  ASSIGN_OR_RETURN(const v1::Image image, FindTemplate(caller.daemon, target));
  std::vector<std::string> others = tags;
  std::erase(others, TemplateTag(image));
  RETURN_IF_ERROR(CheckMayTag(caller, ref, others));
  for (const std::string& tag : others) RETURN_IF_ERROR(CopyToTag(caller.daemon, image, ref, tag));
  return call.RespondJson(201, {{"buildID", TemplateBuildId(image)}, {"tags", tags}});
}

Status RemoveTemplateTags(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const Json json, call.ReadJson());
  const JsonFields body(json);
  const std::string name = body.String("name");
  const std::vector<std::string> texts = body.Strings("tags");
  RETURN_IF_ERROR(body.status());
  ASSIGN_OR_RETURN(const TemplateRef ref, ParseTemplateRef(name));
  if (!ref.tag.empty()) return absl::InvalidArgumentError("give the tags in tags, not in the name");
  ASSIGN_OR_RETURN(const std::vector<std::string> tags, ParseTemplateTags(texts));
  if (std::ranges::count(tags, kDefaultTag) > 0) {
    return absl::InvalidArgumentError("the tag 'default' cannot be removed; delete the template");
  }
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, FindTemplateTags(caller.daemon, name));
  for (const v1::Image& image : images) {
    if (std::ranges::count(tags, TemplateTag(image)) == 0) continue;
    v1::DeleteImageRequest request;
    request.set_name(image.name());
    RETURN_IF_ERROR(caller.daemon.DeleteImage(request));
  }
  return call.RespondNoContent();
}

}  // namespace snapvm::gateway
