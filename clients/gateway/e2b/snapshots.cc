// E2B's snapshots. As there, each is a template: an image with memory, which only its maker and
// admins can start. So creating from one and deleting one need nothing here.
#include "base/text.h"
#include "clients/gateway/e2b/describe.h"
#include "clients/gateway/e2b/pages.h"
#include "clients/gateway/e2b/sandboxes.h"
#include "clients/gateway/e2b/templates/names.h"

namespace snapvm::gateway {
namespace {

// On the image: the id of the session that it was taken of, and whether its name was made up.
constexpr char kSnapshotOfLabel[] = "e2b.snapshot-of";
constexpr char kUnnamedLabel[] = "e2b.unnamed";

Json SnapshotInfo(const v1::Image& image) {
  const std::string id = Cat(TemplateName(image), ":", TemplateTag(image));
  return {{"snapshotID", id},
          {"names", image.labels().contains(kUnnamedLabel) ? Json::array() : Json::array({id})}};
}

std::string OwnerOfNewImages(const v1::Token& token) {
  return token.role() == v1::ROLE_ADMIN ? "" : token.name();
}

// A snapshot replaces only a snapshot, or an agent's own template. An agent's hides a shared image.
Status CheckMayReplace(const Caller& caller, const std::string& image_name) {
  const StatusOr<v1::Image> image = caller.daemon.GetImage(image_name);
  if (absl::IsNotFound(image.status())) return OkStatus();
  RETURN_IF_ERROR(image.status());
  if (image->labels().contains(kSnapshotOfLabel)) return OkStatus();
  if (!OwnerOfNewImages(caller.token).empty() &&
      (TemplateOwner(*image).empty() || image->labels().contains(kImageNameLabel))) {
    return OkStatus();
  }
  return absl::AlreadyExistsError(
      Cat(Quoted(image_name), " is an image, and no snapshot; choose another name"));
}

}  // namespace

Status CreateSandboxSnapshot(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const Json json, call.ReadJson());
  const JsonFields body(json);
  const std::string name = body.String("name");
  const bool keeps_memory = body.Bool("memory").value_or(true);
  RETURN_IF_ERROR(body.status());
  ASSIGN_OR_RETURN(const TemplateRef ref,
                   ParseTemplateRef(name.empty() ? "snapshot-" + Hex(RandomBytes(10)) : name));
  if (!ref.owner.empty() && ref.owner != caller.token.name()) {
    return absl::InvalidArgumentError(
        Cat("a snapshot's namespace must be its token's name, ", Quoted(caller.token.name())));
  }
  ASSIGN_OR_RETURN(const v1::Session session, FindSandbox(call, caller));

  v1::CommitImageRequest commit;
  commit.set_ref(session.id());
  commit.set_name(ImageNameFor(ref.name, ref.tag));
  RETURN_IF_ERROR(CheckMayReplace(caller, commit.name()));
  // Also when only files are wanted: an admin's image of files would be open to every token.
  commit.set_with_memory(true);
  v1::ImageOptions& options = *commit.mutable_options();
  options.set_replace(true);
  *options.mutable_environment() = session.settings().environment();
  auto& labels = *options.mutable_labels();
  labels[kImageNameLabel] = ref.name;
  labels[kImageTagLabel] = ref.tag.empty() ? kDefaultTag : ref.tag;
  labels[kSnapshotOfLabel] = session.id();
  if (name.empty()) labels[kUnnamedLabel] = "yes";
  if (!keeps_memory) labels[kRebootLabel] = "yes";
  ASSIGN_OR_RETURN(const v1::Image image, caller.daemon.CommitImage(commit));
  return call.RespondJson(201, SnapshotInfo(image));
}

Status ListSandboxSnapshots(Call& call, const Caller& caller) {
  const std::optional<std::string> sandbox = call.Parameter("sandboxID");
  TemplateRef wanted;
  if (const std::string name = call.Parameter("name").value_or(""); !name.empty()) {
    ASSIGN_OR_RETURN(wanted, ParseTemplateRef(name));
  }
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, caller.daemon.ListImages());
  Listing listing;
  for (const v1::Image& image : images) {
    const std::string source = LabelOf(image, kSnapshotOfLabel);
    if (!source.empty() && sandbox.value_or(source) == source &&
        TemplateOwner(image) == OwnerOfNewImages(caller.token) &&
        (wanted.name.empty() || wanted.name == TemplateName(image)) &&
        (wanted.tag.empty() || wanted.tag == TemplateTag(image))) {
      listing.emplace(PageKey(image.create_time(), image.name()), SnapshotInfo(image));
    }
  }
  return RespondWithPage(call, std::move(listing), /*newest_first=*/true);
}

}  // namespace snapvm::gateway
