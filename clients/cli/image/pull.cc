#include "clients/cli/image/pull.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "clients/cli/command.h"
#include "clients/cli/image/workspace.h"
#include "clients/cli/output.h"

namespace snapvm::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxReferenceBytes = 512;
constexpr char kArchiveName[] = "image.tar";

// skopeo shows its progress only to a terminal of its own.
uint64_t BytesFetched(const std::string& directory) {
  uint64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator file(directory, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code not_a_file;
    const uint64_t size = file->file_size(not_a_file);
    if (!not_a_file && file->path().filename() != kArchiveName) bytes += size;
  }
  return bytes;
}

}  // namespace

StatusOr<RegistryReference> RegistryReference::Parse(std::string_view text) {
  std::string_view rest =
      ToStd(absl::StripPrefix(absl::StripAsciiWhitespace(ToAbsl(text)), "docker://"));
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-:/@").find(c) != std::string_view::npos;
  };
  bool valid = !rest.empty() && rest.size() <= kMaxReferenceBytes && absl::ascii_isalnum(rest[0]) &&
               absl::ascii_isalnum(rest.back()) && std::all_of(rest.begin(), rest.end(), allowed) &&
               rest.find("//") == std::string_view::npos;
  RegistryReference reference;
  if (const size_t at = rest.find('@'); at != std::string_view::npos) {
    reference.digest = rest.substr(at + 1);
    valid = valid && reference.digest.starts_with("sha");
    rest = rest.substr(0, at);
  }
  if (const size_t at = rest.find(':', rest.rfind('/') + 1); at != std::string_view::npos) {
    reference.tag = rest.substr(at + 1);
    rest = rest.substr(0, at);
  }
  reference.repository = rest;
  if (valid) return reference;
  return UsageError(Cat(Quoted(text),
                        " is not an image's reference; write such as debian:12 or "
                        "registry.example:5000/team/app:v1"));
}

std::string RegistryReference::ToString() const {
  if (!digest.empty()) return Cat(repository, "@", digest);
  return tag.empty() ? repository : Cat(repository, ":", tag);
}

std::string RegistryReference::DefaultImageName() const {
  std::string name = repository.substr(repository.rfind('/') + 1);
  if (!tag.empty() && tag != "latest") name += "-" + tag;
  return name.substr(0, kMaxNameBytes);
}

StatusOr<Archive> Pull(const RegistryReference& reference, bool insecure) {
  ASSIGN_OR_RETURN(const auto workspace, Workspace::Create());
  // The image may be private, and others can pass through the workspace.
  const std::string directory = workspace->path() + "/pull";
  if (mkdir(directory.c_str(), 0700) != 0) return ErrnoError("make a scratch directory");
  Tool skopeo{
      .argv = {"skopeo", "--override-os=linux", "--override-arch=amd64", "--tmpdir=" + directory,
               "copy", "--quiet", "--remove-signatures", "--dest-oci-accept-uncompressed-layers"},
      .package = "skopeo"};
  if (insecure) skopeo.argv.emplace_back("--src-tls-verify=false");
  // A relative path, since skopeo would cut one at a colon.
  skopeo.argv.insert(skopeo.argv.end(), {"--", "docker://" + reference.ToString(),
                                         Cat("oci-archive:pull/", kArchiveName)});
  ProgressBar bar;
  skopeo.on_tick = [&](std::string_view) { bar.Update("Pulling", BytesFetched(directory)); };
  const Status status = workspace->Run(skopeo).status();
  if (ToStd(status.message()).find("HTTP response to HTTPS") != std::string_view::npos) {
    return absl::FailedPreconditionError(Cat("the registry of ", Quoted(reference.ToString()),
                                             " speaks plain HTTP; allow that with --insecure"));
  }
  RETURN_IF_ERROR(status);
  ASSIGN_OR_RETURN(Fd file, OpenFile(Cat(directory, "/", kArchiveName), O_RDONLY));
  return ArchiveInFile(std::move(file));
}

}  // namespace snapvm::cli
