#include "clients/cli/run/download.h"

#include <fcntl.h>
#include <sodium.h>

#include <filesystem>

#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/image/workspace.h"
#include "clients/cli/output.h"
#include "clients/cli/user_directories.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kMaxDownloadBytes = 4 * kGiB;

StatusOr<std::string> MakeDownloadDirectory() {
  ASSIGN_OR_RETURN(const std::string cache, UserCacheDirectory());
  const std::string path = cache + "/downloads";
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(path)));
  return path;
}

StatusOr<std::string> Sha256OfFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  crypto_hash_sha256_state state;
  crypto_hash_sha256_init(&state);
  std::string buffer(kMiB, '\0');
  auto* const bytes = reinterpret_cast<unsigned char*>(buffer.data());
  while (true) {
    ASSIGN_OR_RETURN(const size_t got, ReadSome(file.get(), buffer));
    if (got == 0) break;
    crypto_hash_sha256_update(&state, bytes, got);
  }
  crypto_hash_sha256_final(&state, bytes);
  return Hex({buffer.data(), crypto_hash_sha256_BYTES});
}

// "@scope/name@1.2" is at @scope/name/-/name-1.2.tgz.
std::string NpmUrl(const std::string& package) {
  const size_t at = package.rfind('@');
  const std::string name = package.substr(0, at);
  return Cat("https://registry.npmjs.org/", name, "/-/", name.substr(name.find('/') + 1), "-",
             package.substr(at + 1), ".tgz");
}

// Returns the file's path in `workspace`.
StatusOr<std::string> RunDownloader(const Workspace& workspace, const Download& download) {
  const std::string directory = workspace.path() + "/download";
  std::error_code error;
  std::filesystem::create_directory(directory, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(directory)));
  const std::string url = download.npm.empty() ? download.url : NpmUrl(download.npm);
  Tool tool{.argv = {"curl", "--fail", "--silent", "--show-error", "--location", "--globoff",
                     "--proto", "=http,https", "--max-filesize", Cat(kMaxDownloadBytes),
                     "--speed-time", "60", "--output", directory + "/file", "--url", url},
            .package = "curl"};
  if (!download.npm.empty() && FindProgram("npm").ok()) {
    tool.argv = {"npm",
                 "pack",
                 "--ignore-scripts",
                 "--loglevel=error",
                 "--no-update-notifier",
                 "--pack-destination",
                 directory,
                 download.npm};
  }
  ProgressBar bar;
  tool.on_tick = [&](std::string_view) {
    const uint64_t bytes = std::filesystem::file_size(directory + "/file", error);
    bar.Update("Downloading " + download.file, error ? 0 : bytes);
  };
  RETURN_IF_ERROR(workspace.Run(tool).status());
  const std::filesystem::directory_iterator first(directory, error);
  if (first == end(first)) return absl::NotFoundError(tool.argv[0] + " left no file");
  return first->path().string();
}

}  // namespace

StatusOr<std::string> FetchDownload(const Download& download) {
  ASSIGN_OR_RETURN(const std::string directory, MakeDownloadDirectory());
  const std::string path = Cat(directory, "/", download.sha256);
  if (Sha256OfFile(path).value_or("") == download.sha256) return path;

  const std::string source = Printable(download.url + download.npm);
  PrintNotice("downloading " + source);
  ASSIGN_OR_RETURN(const auto workspace, Workspace::Create());
  const StatusOr<std::string> fetched = RunDownloader(*workspace, download);
  if (!fetched.ok()) {
    return Status(fetched.status().code(),
                  Cat("cannot download ", source, ": ", fetched.status().message(),
                      "; you can also put the file at ", path));
  }
  ASSIGN_OR_RETURN(const std::string found, Sha256OfFile(*fetched));
  if (found != download.sha256) {
    return absl::DataLossError(
        Cat(source, " has the SHA-256 ", found, ", and the profile says ", download.sha256));
  }
  // Another run may be reading the file, so it appears whole.
  const std::string partial = Cat(path, ".", Hex(RandomBytes(4)));
  std::error_code error;
  std::filesystem::copy_file(*fetched, partial, error);
  if (!error) std::filesystem::rename(partial, path, error);
  if (!error) return path;
  unlink(partial.c_str());
  return ErrnoError(error.value(), Cat("write ", Quoted(path)));
}

}  // namespace snapvm::cli
