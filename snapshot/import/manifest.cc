#include "snapshot/import/manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::snapshot {
namespace {

// Never copy one: that recurses as deep as the document goes.
using Json = nlohmann::json;

constexpr uint64_t kMaxDocumentBytes = 8 * kMiB;
constexpr uint64_t kMaxBytesOfAllDocuments = 64 * kMiB;
constexpr int kMaxIndexDepth = 8;
constexpr size_t kMaxChoicesShown = 12;
constexpr char kPlatform[] = "linux/amd64";

// These take a missing or mistyped member as empty.
const Json& Member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string Text(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }
std::string Text(const Json& object, const char* key) { return Text(Member(object, key)); }

const Json::array_t& Items(const Json& value) {
  static const Json::array_t kNone;
  return value.is_array() ? value.get_ref<const Json::array_t&>() : kNone;
}

// Of a descriptor's platform, or of a configuration. What is not stated is taken to suit.
std::string PlatformOf(const Json& object) {
  const std::string os = Text(object, "os");
  const std::string architecture = Text(object, "architecture");
  return Cat(os.empty() ? "linux" : os, "/",
             architecture.empty() || architecture == "x86_64" ? "amd64" : architecture);
}

// Signatures, provenance and the like are listed beside images.
bool IsAttachment(const Json& descriptor) {
  const std::string artifact = Text(descriptor, "artifactType");
  return !Text(Member(descriptor, "annotations"), "vnd.docker.reference.type").empty() ||
         PlatformOf(Member(descriptor, "platform")) == "unknown/unknown" ||
         (!artifact.empty() && !artifact.ends_with(".image.config.v1+json") &&
          !artifact.ends_with(".container.image.v1+json"));
}

// `docker save` names a file by its digest: "blobs/sha256/HEX" or "HEX.json". Empty if it doesn't.
std::string DigestInPath(std::string_view path) {
  std::string digest;
  if (path.starts_with("blobs/")) {
    digest = path.substr(path.find('/') + 1);
    std::replace(digest.begin(), digest.end(), '/', ':');
  } else if (path.ends_with(".json")) {
    digest = Cat("sha256:", path.substr(0, path.rfind('.')));
  }
  return IsDigest(digest) ? digest : "";
}

// "docker.io/library/debian:latest" is "debian".
std::string_view ShortName(std::string_view name) {
  for (const std::string_view prefix : {"docker.io/", "library/", "localhost/"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name.ends_with(":latest") ? name.substr(0, name.rfind(':')) : name;
}

template <typename Texts>
std::string List(const Texts& texts) {
  std::vector<std::string> shown;
  for (const std::string& text : texts) {
    if (shown.size() == kMaxChoicesShown) {
      shown.push_back(Cat("and ", texts.size() - kMaxChoicesShown, " more"));
      break;
    }
    shown.push_back(Quoted(text));
  }
  return absl::StrJoin(shown, ", ");
}

// An item of index.json or manifest.json.
struct Choice {
  const Json* item;
  std::vector<std::string> names;  // At least one; the best known first.
};

std::string ListChoices(const std::vector<Choice>& choices) {
  std::set<std::string> names;
  for (const Choice& choice : choices) names.insert(choice.names.front());
  return List(names);
}

// Those that have the name, else those that have it in another spelling or as their tag.
std::vector<Choice> Matching(const std::vector<Choice>& choices, std::string_view reference) {
  std::vector<Choice> exact;
  std::vector<Choice> loose;
  for (const Choice& choice : choices) {
    for (const std::string& name : choice.names) {
      if (name == reference) {
        exact.push_back(choice);
        break;
      }
      if (ShortName(name) == ShortName(reference) || name.ends_with(Cat(":", reference))) {
        loose.push_back(choice);
        break;
      }
    }
  }
  return exact.empty() ? loose : exact;
}

class ManifestReader {
 public:
  ManifestReader(Tree& archive, Spool& spool) : archive_(archive), spool_(spool) {
    // `tar cf image.tar image/` puts everything in one directory.
    const auto& top = archive.root().children;
    if (top.size() == 1 && top.begin()->second->is_directory()) base_ = top.begin()->first + "/";
  }

  StatusOr<std::optional<Manifest>> Find(std::string_view reference) {
    // A root file system may have a manifest.json or an index.json of its own.
    const bool oci = Has("oci-layout") || (Has("index.json") && Has("blobs"));
    const bool docker = oci ? Has("manifest.json") : HasDigestNames();
    if (!oci && !docker) return std::nullopt;

    Json list;
    std::vector<Choice> choices;
    if (oci) {
      ASSIGN_OR_RETURN(list, ReadDocument("index.json"));
      choices = OciChoices(list);
    }
    const bool from_index = !docker || !choices.empty();
    if (!from_index) {
      ASSIGN_OR_RETURN(list, ReadDocument("manifest.json"));
      choices = DockerChoices(list);
    }
    if (choices.empty()) return InvalidImage("the archive lists no image");
    if (!reference.empty()) {
      std::vector<Choice> named = Matching(choices, reference);
      if (named.empty()) {
        return InvalidImage(Cat("the archive holds no image named ", Quoted(reference),
                                "; choose one of ", ListChoices(choices)));
      }
      choices = std::move(named);
    }
    return TheOnlyImage(choices, from_index);
  }

 private:
  struct Image {
    std::string id;  // The same for one image under several names.
    Manifest manifest;
  };

  bool Has(std::string_view path) { return archive_.Find(Cat(base_, path)) != nullptr; }

  bool HasDigestNames() {
    if (!Has("manifest.json") && !Has("repositories")) return false;
    const auto& top = archive_.Find(base_)->children;
    return Has("blobs/sha256") || std::any_of(top.begin(), top.end(), [](const auto& child) {
             std::string name = child.first.substr(0, child.first.find('.'));
             return IsDigest(name) || IsDigest("sha256:" + name);
           });
  }

  static std::vector<Choice> OciChoices(const Json& index) {
    std::vector<Choice> choices;
    for (const Json& descriptor : Items(Member(index, "manifests"))) {
      if (IsAttachment(descriptor)) continue;
      Choice& choice = choices.emplace_back(Choice{&descriptor});
      for (const char* key : {"io.containerd.image.name", "org.opencontainers.image.ref.name"}) {
        std::string name = Text(Member(descriptor, "annotations"), key);
        if (!name.empty()) choice.names.push_back(std::move(name));
      }
      choice.names.push_back(Text(descriptor, "digest"));
    }
    return choices;
  }

  static std::vector<Choice> DockerChoices(const Json& list) {
    std::vector<Choice> choices;
    for (const Json& item : Items(list)) {
      Choice& choice = choices.emplace_back(Choice{&item});
      for (const Json& tag : Items(Member(item, "RepoTags"))) choice.names.push_back(Text(tag));
      const std::string digest = DigestInPath(Text(item, "Config"));
      choice.names.push_back(digest.empty() ? Text(item, "Config") : digest);
    }
    return choices;
  }

  StatusOr<std::optional<Manifest>> TheOnlyImage(const std::vector<Choice>& choices, bool oci) {
    std::map<std::string, Manifest> images;
    std::vector<Choice> usable;
    for (const Choice& choice : choices) {
      ASSIGN_OR_RETURN(std::optional<Image> image,
                       oci ? ReadOciImage(*choice.item, 0) : ReadDockerImage(*choice.item));
      if (!image) continue;
      images.emplace(image->id, std::move(image->manifest));
      usable.push_back(choice);
    }
    if (images.size() == 1) return std::move(images.begin()->second);
    if (images.size() > 1) {
      return InvalidImage(Cat("the archive holds ", images.size(),
                              " images; choose one with --reference: ", ListChoices(usable)));
    }
    if (other_platforms_.empty()) return InvalidImage("the archive holds no container image");
    return InvalidImage(
        Cat("the image is for ", List(other_platforms_), "; get one for ", kPlatform));
  }

  bool MatchesPlatform(const Json& platform) {
    const std::string name = PlatformOf(platform);
    if (name != kPlatform) other_platforms_.insert(name);
    return name == kPlatform;
  }

  // No value if there is none for our platform.
  StatusOr<std::optional<Image>> ReadOciImage(const Json& descriptor, int depth) {
    if (IsAttachment(descriptor) || !MatchesPlatform(Member(descriptor, "platform")))
      return std::nullopt;
    if (depth > kMaxIndexDepth) {
      return ImageTooLarge(Cat("its indexes nest deeper than the limit of ", kMaxIndexDepth));
    }
    ASSIGN_OR_RETURN(const Json document, ReadBlobDocument(descriptor));
    if (document.contains("manifests")) return ReadIndex(document, depth);
    if (document.contains("fsLayers")) {
      return InvalidImage("the image has Docker's schema 1; convert it with `skopeo copy`");
    }

    const Json& config_descriptor = Member(document, "config");
    const std::string type = Text(config_descriptor, "mediaType");
    if (!type.empty() && type != "application/vnd.oci.image.config.v1+json" &&
        type != "application/vnd.docker.container.image.v1+json") {
      return std::nullopt;
    }
    ASSIGN_OR_RETURN(const Json config, ReadBlobDocument(config_descriptor));
    if (!MatchesPlatform(config)) return std::nullopt;
    Image image{.id = Text(config_descriptor, "digest")};
    for (const Json& layer : Items(Member(document, "layers"))) {
      if (Text(layer, "mediaType").ends_with("+encrypted")) {
        return InvalidImage("the image is encrypted; decrypt it with `skopeo copy`");
      }
      ASSIGN_OR_RETURN(const Content* content, FindBlob(layer));
      image.manifest.layers.push_back({content, Text(layer, "digest")});
    }
    RETURN_IF_ERROR(ReadConfig(config, image.manifest));
    return image;
  }

  // The first that suits, but those built for newer processors only if there is no other.
  StatusOr<std::optional<Image>> ReadIndex(const Json& index, int depth) {
    for (const bool want_baseline : {true, false}) {
      for (const Json& descriptor : Items(Member(index, "manifests"))) {
        const std::string variant = Text(Member(descriptor, "platform"), "variant");
        if ((variant.empty() || variant == "v1") != want_baseline) continue;
        ASSIGN_OR_RETURN(std::optional<Image> image, ReadOciImage(descriptor, depth + 1));
        if (image) return image;
      }
    }
    return std::nullopt;
  }

  StatusOr<std::optional<Image>> ReadDockerImage(const Json& item) {
    Image image{.id = Text(item, "Config")};
    ASSIGN_OR_RETURN(const Json config, ReadDocument(image.id, DigestInPath(image.id)));
    if (!MatchesPlatform(config)) return std::nullopt;
    for (const Json& path : Items(Member(item, "Layers"))) {
      ASSIGN_OR_RETURN(const Content* content, FindFile(Text(path)));
      image.manifest.layers.push_back({content, DigestInPath(Text(path))});
    }
    RETURN_IF_ERROR(ReadConfig(config, image.manifest));
    return image;
  }

  static Status ReadConfig(const Json& config, Manifest& manifest) {
    const Json::array_t& diff_ids = Items(Member(Member(config, "rootfs"), "diff_ids"));
    if (diff_ids.size() != manifest.layers.size() || diff_ids.empty()) {
      return InvalidImage(Cat("the image has ", manifest.layers.size(), " layers, and ",
                              diff_ids.size(), " in its configuration; make it again"));
    }
    for (size_t i = 0; i < diff_ids.size(); ++i) {
      manifest.layers[i].diff_id = Text(diff_ids[i]);
      RETURN_IF_ERROR(CheckDigest(manifest.layers[i].diff_id));
    }
    const Json& settings = Member(config, "config");
    for (const Json& variable : Items(Member(settings, "Env"))) {
      manifest.environment.push_back(Text(variable));
    }
    manifest.directory = Text(settings, "WorkingDir");
    manifest.user = Text(settings, "User");
    if (const Json& volumes = Member(settings, "Volumes"); volumes.is_object()) {
      for (const auto& volume : volumes.items()) manifest.volumes.push_back(volume.key());
    }
    for (const char* key : {"Entrypoint", "Cmd"}) {
      for (const Json& word : Items(Member(settings, key)))
        manifest.entrypoint.push_back(Text(word));
    }
    // ENTRYPOINT [""] is how a Dockerfile undoes that of its base.
    if (!manifest.entrypoint.empty() && manifest.entrypoint[0].empty()) {
      manifest.entrypoint.erase(manifest.entrypoint.begin());
    }
    // ["NONE"], ["CMD", PROGRAM, ARGUMENT...] or ["CMD-SHELL", SCRIPT].
    const Json::array_t& test = Items(Member(Member(settings, "Healthcheck"), "Test"));
    if (test.size() > 1 && Text(test[0]) == "CMD-SHELL") manifest.healthcheck = {"/bin/sh", "-c"};
    for (size_t i = 1; i < test.size(); ++i) manifest.healthcheck.push_back(Text(test[i]));
    return OkStatus();
  }

  static Status CheckDigest(std::string_view digest) {
    if (IsDigest(digest)) return OkStatus();
    return InvalidImage(Cat(Quoted(digest), " is not a sha256 or sha512 digest"));
  }

  static std::string BlobPath(const Json& descriptor) {
    std::string path = "blobs/" + Text(descriptor, "digest");
    std::replace(path.begin(), path.end(), ':', '/');
    return path;
  }

  StatusOr<const Content*> FindFile(std::string_view path) {
    const Node* node = archive_.Find(Cat(base_, path));
    if (node != nullptr && node->is_regular()) return &node->content;
    return InvalidImage(Cat("the archive lacks ", Quoted(path), "; save the image again, whole"));
  }

  StatusOr<const Content*> FindBlob(const Json& descriptor) {
    RETURN_IF_ERROR(CheckDigest(Text(descriptor, "digest")));
    ASSIGN_OR_RETURN(const Content* content, FindFile(BlobPath(descriptor)));
    const Json& size = Member(descriptor, "size");
    if (!size.is_number_unsigned()) {
      return InvalidImage(Cat("the size in the descriptor of ", Quoted(BlobPath(descriptor)),
                              " is not a JSON integer; save the image again"));
    }
    if (size.get<uint64_t>() == content->size) return content;
    return InvalidImage(Cat(Quoted(BlobPath(descriptor)), " has ", content->size,
                            " bytes, not the size that its descriptor gives; make or fetch the "
                            "archive again"));
  }

  StatusOr<Json> ReadBlobDocument(const Json& descriptor) {
    RETURN_IF_ERROR(FindBlob(descriptor).status());
    return ReadDocument(BlobPath(descriptor), Text(descriptor, "digest"));
  }

  StatusOr<Json> ReadDocument(std::string_view path, const std::string& digest = "") {
    ASSIGN_OR_RETURN(const Content* content, FindFile(path));
    if (content->size > kMaxDocumentBytes) {
      return ImageTooLarge(
          Cat(Quoted(path), " is larger than the limit of ", FormatSize(kMaxDocumentBytes)));
    }
    // Indexes that name one another many times over would otherwise take for ever.
    document_bytes_ += std::max(content->size, kBlockBytes);
    if (document_bytes_ > kMaxBytesOfAllDocuments) {
      return ImageTooLarge(Cat("the archive's indexes and manifests pass the limit of ",
                               FormatSize(kMaxBytesOfAllDocuments), "; save the one image alone"));
    }
    std::string text;
    for (const Stream stream = spool_.Open(*content); text.size() < content->size;) {
      ASSIGN_OR_RETURN(const std::string_view piece, stream());
      text.append(piece);
    }
    if (!digest.empty()) {
      DigestCheck check(digest);
      check.Add(text);
      RETURN_IF_ERROR(Annotate(check.Finish(), Quoted(path)));
    }
    Json document = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (document.is_discarded()) {
      return InvalidImage(Cat(Quoted(path), " is not valid JSON in UTF-8; save the image again"));
    }
    return StatusOr<Json>(absl::in_place, std::move(document));
  }

  Tree& archive_;
  Spool& spool_;
  std::string base_;
  uint64_t document_bytes_ = 0;
  std::set<std::string> other_platforms_;
};

}  // namespace

StatusOr<std::optional<Manifest>> FindManifest(Tree& archive, Spool& spool,
                                               std::string_view reference) {
  return ManifestReader(archive, spool).Find(reference);
}

}  // namespace snapvm::snapshot
