// Sends a Dockerfile and its context to be built.
#include <unistd.h>

#include <filesystem>

#include "absl/strings/strip.h"
#include "base/fd.h"
#include "clients/cpp/ignore_rules.h"
#include "clients/cpp/streams.h"
#include "filetree/filetree.h"
#include "snapvm/build.h"

namespace snapvm {
namespace {

using BuildUpload = sdk::Upload<v1::BuildImageRequest, v1::BuildImageResponse>;

StatusOr<std::string> ReadBuildFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text,
                   path == "-" ? ReadToEnd(STDIN_FILENO, kMiB) : ReadFile(path, kMiB));
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        Cat(Quoted(path), " has NUL bytes, as UTF-16 has; save it as UTF-8"));
  }
  if (text.find('\r') != std::string::npos && text.find('\n') == std::string::npos) {
    return absl::InvalidArgumentError(
        Cat(Quoted(path), " ends its lines with CR alone; save it with LF or CRLF"));
  }
  return std::string(absl::StripPrefix(text, "\xef\xbb\xbf"));
}

StatusOr<sdk::IgnoreRules> ReadIgnoreRules(const std::string& dockerfile,
                                           const std::string& context) {
  for (const std::string& path : {dockerfile + ".dockerignore", context + "/.dockerignore"}) {
    const StatusOr<std::string> text = ReadBuildFile(path);
    if (ErrnoOf(text.status()) == ENOENT) continue;
    RETURN_IF_ERROR(text.status());
    StatusOr<sdk::IgnoreRules> rules = sdk::IgnoreRules::Parse(*text);
    if (!rules.ok()) return Annotate(rules.status(), Quoted(path));
    return rules;
  }
  return sdk::IgnoreRules();
}

// An ignored directory is searched for exceptions, and `held` back until it turns out to have one.
v1::TreeChunk WithoutIgnoredDirectories(const v1::TreeChunk& chunk, const sdk::IgnoreRules& rules,
                                        std::vector<v1::FileInfo>& held) {
  v1::TreeChunk kept;
  for (const v1::TreeChunk::Item& item : chunk.items()) {
    const std::string& name = item.entry().name();
    while (!held.empty() && !name.starts_with(held.back().name() + "/")) held.pop_back();
    if (!name.empty() && item.entry().type() == v1::FileInfo::DIRECTORY && rules.Ignores(name)) {
      held.push_back(item.entry());
      continue;
    }
    for (v1::FileInfo& parent : std::exchange(held, {}))
      *kept.add_items()->mutable_entry() = std::move(parent);
    *kept.add_items() = item;
  }
  return kept;
}

StatusOr<v1::Image> FinishBuild(
    BuildUpload& upload, const std::function<void(const v1::BuildImageResponse&)>& on_update) {
  ASSIGN_OR_RETURN(const v1::BuildImageResponse last, upload.Finish(on_update));
  if (!last.has_image()) return sdk::ProtocolError("a build ended with no image");
  return last.image();
}

}  // namespace

StatusOr<v1::Image> Client::BuildImage(
    v1::BuildImageRequest::Start start, const std::string& dockerfile, const std::string& context,
    const std::function<void(const v1::BuildImageResponse&)>& on_update) const {
  std::error_code error;
  const std::string root = std::filesystem::canonical(context + "/.", error);
  if (context.empty() || error) {
    return ErrnoError(error ? error.value() : ENOENT, Cat("the build's context ", Quoted(context)));
  }
  ASSIGN_OR_RETURN(*start.mutable_dockerfile(), ReadBuildFile(dockerfile));
  ASSIGN_OR_RETURN(const sdk::IgnoreRules rules, ReadIgnoreRules(dockerfile, context));
  if (start.source().empty()) start.set_source(Printable("build " + dockerfile, 200));
  if (start.cache_key().empty()) start.set_cache_key(root);

  ASSIGN_OR_RETURN(BuildUpload upload,
                   BuildUpload::Open(*transport_, "ImageService/BuildImage", std::move(start)));
  std::vector<v1::FileInfo> held;
  const auto send = [&](const v1::TreeChunk& chunk) {
    v1::BuildImageRequest request;
    *request.mutable_chunk() = WithoutIgnoredDirectories(chunk, rules, held);
    return upload.Send(request);
  };
  RETURN_IF_ERROR(
      filetree::ReadTree(root, send, std::bind_front(&sdk::IgnoreRules::Skips, &rules)));
  return FinishBuild(upload, on_update);
}

StatusOr<v1::Image> BuildImageWithoutContext(
    const Client& client, v1::BuildImageRequest::Start start,
    const std::function<void(const v1::BuildImageResponse&)>& on_update) {
  ASSIGN_OR_RETURN(
      BuildUpload upload,
      BuildUpload::Open(*client.transport(), "ImageService/BuildImage", std::move(start)));
  v1::BuildImageRequest request;
  v1::FileInfo& root = *request.mutable_chunk()->add_items()->mutable_entry();
  root.set_type(v1::FileInfo::DIRECTORY);
  root.set_mode(0755);
  RETURN_IF_ERROR(upload.Send(request));
  return FinishBuild(upload, on_update);
}

}  // namespace snapvm
