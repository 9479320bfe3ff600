#include "clients/gateway/e2b/templates/base_image.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/sha256.h"
#include "base/text.h"
#include "clients/gateway/e2b/network.h"
#include "clients/gateway/e2b/templates/names.h"
#include "proto/errors.h"
#include "snapvm/build.h"
#include "snapvm/token.h"

namespace snapvm::gateway {
namespace {

constexpr size_t kMaxImageReferenceBytes = 280;
// How `snapctl image pull` begins an image's `source`.
constexpr absl::string_view kPullSource = "pull ";

// The name that `snapctl image pull` gives by default, for a reference with a tag.
std::string DefaultPullName(const std::string& normalized) {
  std::string name(absl::StripSuffix(normalized.substr(normalized.rfind('/') + 1), ":latest"));
  std::ranges::replace(name, ':', '-');
  return name;
}

std::string PulledFrom(const v1::Image& image) {
  absl::string_view source = image.source();
  if (!absl::ConsumePrefix(&source, kPullSource)) return "";
  return NormalizeImageReference(ToStd(source)).value_or("");
}

}  // namespace

StatusOr<std::string> NormalizeImageReference(std::string_view text) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-:/@").find(c) != std::string_view::npos;
  };
  const auto invalid = [&] {
    return absl::InvalidArgumentError(Cat(Quoted(text), " is not an image's reference; write such ",
                                          "as debian:12 or registry.example/team/app:v1"));
  };
  if (text.empty() || !absl::ascii_isalnum(text.front()) || !absl::ascii_isalnum(text.back()) ||
      !std::ranges::all_of(text, allowed) || text.find("//") != std::string_view::npos) {
    return invalid();
  }
  const size_t at = std::min(text.find('@'), text.size());
  const std::string_view digest = text.substr(at);
  std::string name(text.substr(0, at));
  const size_t colon = name.find(':', name.rfind('/') + 1);
  const std::string tag = colon != std::string::npos ? name.substr(colon) : ":latest";
  name = name.substr(0, colon);
  const std::string first = name.substr(0, name.find('/'));
  if (first == name || (first.find_first_of(".:") == std::string::npos && first != "localhost")) {
    name = "docker.io/" + name;
  }
  if (name.starts_with("docker.io/") && std::ranges::count(name, '/') == 1) {
    name.insert(name.find('/'), "/library");
  }
  name += digest.empty() ? tag : digest;
  if (name.size() > kMaxImageReferenceBytes) return invalid();
  return name;
}

StatusOr<std::optional<v1::Image>> FindBaseImage(const Client& daemon,
                                                 const std::string& reference) {
  ASSIGN_OR_RETURN(const std::string wanted, NormalizeImageReference(reference));
  const bool is_e2b_base = wanted == "docker.io/e2bdev/base:latest";
  const bool names_plainly = is_e2b_base || wanted.starts_with("docker.io/library/");
  ASSIGN_OR_RETURN(const v1::Token caller, TokenClient(daemon).Identify());
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, daemon.ListImages());
  std::optional<v1::Image> best;
  const auto rank = [](const v1::Image& image) {
    return std::tuple(!image.labels().contains(kPulledLabel), !TemplateOwner(image).empty(),
                      image.create_time().seconds());
  };
  for (const v1::Image& image : images) {
    const std::string owner = TemplateOwner(image);
    if (!owner.empty() && owner != caller.name()) continue;
    // A name alone says nothing of a registry, so it counts only for Docker Hub's own images, and
    // not for one that is known to be something else.
    const std::string source = PulledFrom(image);
    const bool by_name = names_plainly && TemplateName(image) == DefaultPullName(wanted) &&
                         TemplateTag(image) == kDefaultTag &&
                         (is_e2b_base || source.empty() || TemplateName(image) == reference) &&
                         !image.labels().contains(kImageNameLabel);
    if ((by_name || source == wanted) && (!best || rank(image) > rank(*best))) best = image;
  }
  return best;
}

StatusOr<v1::Image> PullBaseImage(const Caller& caller, const std::string& reference) {
  ASSIGN_OR_RETURN(const std::string wanted, NormalizeImageReference(reference));
  v1::BuildImageRequest::Start start;
  start.set_name("e2b-pulled-" + Sha256Hex(wanted).substr(0, 32));
  start.set_source(Cat(kPullSource, wanted));
  start.set_dockerfile(Cat("FROM ", wanted, "\n"));
  start.set_no_cache(true);
  *start.mutable_policy() = DefaultPolicy(caller.token);
  start.mutable_options()->set_replace(true);
  (*start.mutable_options()->mutable_labels())[kPulledLabel] = wanted;
  StatusOr<v1::Image> image =
      start.policy().ByteSizeLong() > 0
          ? BuildImageWithoutContext(caller.daemon, std::move(start))
          : absl::FailedPreconditionError("this token's builds have no network");
  if (image.ok()) return image;
  return Error(
      image.status().code(), ReasonOf(image.status()),
      Cat("failed to pull image ", Quoted(reference), ": ", image.status().message(),
          "; run 'snapctl image pull ", reference, "' first, or use an agent's token that ",
          "may reach the registry, such as one made with --allow @docker"));
}

}  // namespace snapvm::gateway
