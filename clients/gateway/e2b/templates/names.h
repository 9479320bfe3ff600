// E2B's template names, and the images that stand for them. Each tag of a template is an image.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "snapvm/client.h"

namespace snapvm::gateway {

inline constexpr char kDefaultTag[] = "default";

// What a built image says of itself.
inline constexpr char kImageNameLabel[] = "e2b.name";
inline constexpr char kImageTagLabel[] = "e2b.tag";
inline constexpr char kImageBuildLabel[] = "e2b.build";

// [NAMESPACE/]NAME[:TAG]. The name is also the template's id.
struct TemplateRef {
  std::string owner;  // The namespace, which is a token's name. Empty: the caller's.
  std::string name;
  std::string tag;  // Empty if none was given.
};

// These two give names and tags in lower case, since E2B ignores their case.
StatusOr<TemplateRef> ParseTemplateRef(std::string_view text);
StatusOr<std::string> ParseTemplateTag(std::string_view text);

// NAME for the default tag, else NAME..TAG. Where that is no valid image name, or could be read in
// two ways, it is the start of NAME, "..." and a hash.
std::string ImageNameFor(std::string_view name, std::string_view tag);
bool IsShortenedImageName(std::string_view image_name);

// The image of a template, or any image by its own name. The tag may be the id of a build that
// still has one. IMAGE_NOT_FOUND if there is none.
StatusOr<v1::Image> FindTemplate(const Client& daemon, const std::string& name);

// The images of all of a template's tags. IMAGE_NOT_FOUND if there is none.
StatusOr<std::vector<v1::Image>> FindTemplateTags(const Client& daemon, const std::string& name);

// The name and id of the template that `image` belongs to, with no namespace or tag.
std::string TemplateName(const v1::Image& image);
std::string TemplateTag(const v1::Image& image);

// The token of a private image, or "" for a shared one.
std::string TemplateOwner(const v1::Image& image);

// A UUID. For an image that no template build made, it is derived from when the image was made.
std::string TemplateBuildId(const v1::Image& image);

// The first 32 of these hexadecimal digits, grouped as a UUID.
std::string AsUuid(std::string_view digits);

}  // namespace snapvm::gateway
