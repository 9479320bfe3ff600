#include "clients/gateway/e2b/templates/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/sha256.h"
#include "base/text.h"
#include "clients/gateway/e2b/sandbox.h"
#include "proto/errors.h"
#include "snapvm/token.h"

namespace snapvm::gateway {
namespace {

constexpr size_t kMaxTemplateNameBytes = 256;
constexpr size_t kMaxImageNameBytes = 63;
constexpr size_t kIdDigits = 32;
constexpr std::string_view kTagMark = "..";
constexpr std::string_view kHashMark = "...";

bool IsTemplateNameCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
}

StatusOr<std::string> ParseNamePart(std::string_view what, std::string_view text) {
  const std::string part(absl::StripAsciiWhitespace(ToAbsl(text)));
  // A name is a segment of a URL's path, in which "." and ".." would be resolved.
  if (part.find_first_not_of('.') == std::string::npos || part.size() > kMaxTemplateNameBytes ||
      !std::ranges::all_of(part, IsTemplateNameCharacter)) {
    return absl::InvalidArgumentError(Cat("invalid ", what, " ", Quoted(text), ": use 1 to ",
                                          kMaxTemplateNameBytes,
                                          " letters, digits, '.', '_' and '-'"));
  }
  return part;
}

// Labels stay when an image is renamed or copied, so they count only if they lead to its name.
TemplateRef RefOfImage(const v1::Image& image) {
  const std::string bare = image.name().substr(image.name().find('/') + 1);
  TemplateRef ref{.name = LabelOf(image, kImageNameLabel), .tag = LabelOf(image, kImageTagLabel)};
  if (!ref.name.empty() && ImageNameFor(ref.name, ref.tag) == bare) return ref;
  if (const size_t mark = bare.find(kTagMark); mark != std::string::npos) {
    ref = {.name = bare.substr(0, mark), .tag = bare.substr(mark + kTagMark.size())};
    if (ImageNameFor(ref.name, ref.tag) == bare) return ref;
  }
  return {.name = bare, .tag = kDefaultTag};
}

Status NoSuchTemplate(const std::string& name) {
  return Error(v1::IMAGE_NOT_FOUND, Cat("template ", Quoted(name), " not found"));
}

// An admin's images are shared, so the daemon knows them by no namespace.
StatusOr<TemplateRef> ResolveNamespace(const Client& daemon, const std::string& name) {
  StatusOr<TemplateRef> ref = ParseTemplateRef(name);
  if (!ref.ok()) return NoSuchTemplate(name);
  if (ref->owner.empty()) return ref;
  ASSIGN_OR_RETURN(const v1::Token caller, TokenClient(daemon).Identify());
  if (caller.role() == v1::ROLE_ADMIN && caller.name() == ref->owner) ref->owner.clear();
  return ref;
}

}  // namespace

StatusOr<std::string> ParseTemplateTag(std::string_view text) {
  ASSIGN_OR_RETURN(const std::string tag, ParseNamePart("tag", text));
  return absl::AsciiStrToLower(tag);
}

StatusOr<TemplateRef> ParseTemplateRef(std::string_view text) {
  TemplateRef ref;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    ASSIGN_OR_RETURN(ref.tag, ParseTemplateTag(text.substr(colon + 1)));
    text = text.substr(0, colon);
  }
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    ASSIGN_OR_RETURN(ref.owner, ParseNamePart("namespace", text.substr(0, slash)));
    text.remove_prefix(slash + 1);
  }
  ASSIGN_OR_RETURN(ref.name, ParseNamePart("template name", text));
  absl::AsciiStrToLower(&ref.name);
  return ref;
}

std::string ImageNameFor(std::string_view name, std::string_view tag) {
  if (tag.empty()) tag = kDefaultTag;
  std::string plain = tag == kDefaultTag ? std::string(name) : Cat(name, kTagMark, tag);
  const bool starts_well = !name.empty() && absl::ascii_isalnum(name[0]);
  const bool ambiguous =
      name.find(kTagMark) != std::string_view::npos || name.ends_with('.') || tag.starts_with('.');
  const bool like_id =
      plain.size() == kIdDigits && std::ranges::all_of(plain, absl::ascii_isxdigit);
  if (starts_well && !ambiguous && !like_id && plain.size() <= kMaxImageNameBytes) return plain;
  const std::string start = Cat(starts_well ? "" : "t", name);
  return Cat(start.substr(0, kMaxImageNameBytes - kHashMark.size() - kIdDigits), kHashMark,
             Sha256Hex(Cat(name, ":", tag)).substr(0, kIdDigits));
}

bool IsShortenedImageName(std::string_view image_name) {
  return image_name.find(kHashMark) != std::string_view::npos;
}

StatusOr<v1::Image> FindTemplate(const Client& daemon, const std::string& name) {
  ASSIGN_OR_RETURN(const TemplateRef ref, ResolveNamespace(daemon, name));
  const std::string mapped =
      Cat(ref.owner, ref.owner.empty() ? "" : "/", ImageNameFor(ref.name, ref.tag));
  StatusOr<v1::Image> image = daemon.GetImage(ref.tag.empty() ? name : mapped);
  if (absl::IsNotFound(image.status()) && ref.tag.empty() && mapped != name) {
    image = daemon.GetImage(mapped);
  }
  if (!absl::IsNotFound(image.status())) return image;
  if (ref.tag.size() == kIdDigits + 4) {
    ASSIGN_OR_RETURN(const std::vector<v1::Image> tags, FindTemplateTags(daemon, name));
    const auto built = std::ranges::find(tags, ref.tag, TemplateBuildId);
    if (built != tags.end()) return *built;
  }
  return NoSuchTemplate(name);
}

StatusOr<std::vector<v1::Image>> FindTemplateTags(const Client& daemon, const std::string& name) {
  ASSIGN_OR_RETURN(const TemplateRef ref, ResolveNamespace(daemon, name));
  ASSIGN_OR_RETURN(const v1::Token caller, TokenClient(daemon).Identify());
  ASSIGN_OR_RETURN(const std::vector<v1::Image> images, daemon.ListImages());
  // An agent's own template hides a shared one.
  for (const bool own : {true, false}) {
    const std::string& owner = own && ref.owner.empty() ? caller.name() : ref.owner;
    std::vector<v1::Image> tags;
    std::ranges::copy_if(images, std::back_inserter(tags), [&](const v1::Image& image) {
      return TemplateOwner(image) == owner &&
             absl::AsciiStrToLower(TemplateName(image)) == ref.name;
    });
    if (!tags.empty()) return tags;
  }
  return NoSuchTemplate(name);
}

std::string TemplateName(const v1::Image& image) { return RefOfImage(image).name; }

std::string TemplateTag(const v1::Image& image) { return RefOfImage(image).tag; }

std::string TemplateOwner(const v1::Image& image) {
  const size_t slash = image.name().find('/');
  return slash == std::string::npos ? "" : image.name().substr(0, slash);
}

std::string TemplateBuildId(const v1::Image& image) {
  const std::string id = LabelOf(image, kImageBuildLabel);
  if (!id.empty()) return id;
  return AsUuid(Sha256Hex(Cat(image.create_time().seconds(), ".", image.create_time().nanos())));
}

std::string AsUuid(std::string_view digits) {
  std::string uuid(digits.substr(0, kIdDigits));
  uuid.resize(kIdDigits, '0');
  for (const size_t at : {20, 16, 12, 8}) uuid.insert(at, "-");
  return uuid;
}

}  // namespace snapvm::gateway
