#include "clients/cli/image/module_archive.h"

#include <fcntl.h>

#include <set>

#include "base/text.h"
#include "clients/cli/image/kernel.h"
#include "clients/cli/image/tar.h"

namespace snapvm::cli {
namespace {

namespace fs = std::filesystem;

// The kernel's own decompressor takes no other check.
constexpr char kCompressModules[] =
    R"sh(find tree -name '*.ko' -print0 | xargs -0 -r -n 32 -P "$(nproc)" xz -1 --check=crc32)sh";

// In order, so that one kernel always gives the same archive.
std::set<fs::path> FilesBelow(const fs::path& directory) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator file(directory, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code dangling;
    if (file->is_regular_file(dangling)) files.insert(file->path());
  }
  return files;
}

Status CopyModuleFile(const fs::path& from, fs::path to) {
  const bool unpack = from.extension() == ".gz" || from.extension() == ".zst";
  if (unpack) to.replace_extension();
  ASSIGN_OR_RETURN(const std::string bytes, unpack ? ReadDecompressed(from, kMaxModuleBytes)
                                                   : ReadFile(from, kMaxModuleBytes));
  std::error_code shows_on_open;
  fs::create_directories(to.parent_path(), shows_on_open);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(to, O_WRONLY | O_CREAT | O_TRUNC));
  return WriteAll(file.get(), bytes);
}

}  // namespace

std::vector<fs::path> FindModules(const fs::path& directory) {
  std::vector<fs::path> modules;
  for (const fs::path& path : FilesBelow(directory)) {
    for (const char* suffix : {".ko", ".ko.gz", ".ko.xz", ".ko.zst"}) {
      if (path.string().ends_with(suffix)) modules.push_back(path);
    }
  }
  return modules;
}

StatusOr<std::string> MakeModuleArchive(const Workspace& workspace, const fs::path& directory) {
  std::vector<fs::path> files = FindModules(directory);
  if (files.empty()) return "";
  for (const char* list : {"modules.builtin", "modules.builtin.modinfo", "modules.order"}) {
    std::error_code ignored;
    if (fs::exists(directory / list, ignored)) files.push_back(directory / list);
  }
  const std::string release = directory.filename();
  const fs::path tree = workspace.path() + "/tree";
  for (const fs::path& file : files) {
    RETURN_IF_ERROR(
        CopyModuleFile(file, tree / "lib/modules" / release / file.lexically_relative(directory)));
  }
  RETURN_IF_ERROR(workspace.Run({.argv = {"xz", "--version"}, .package = "xz-utils"}).status());
  RETURN_IF_ERROR(workspace.Run({.argv = {"sh", "-c", kCompressModules}}).status());
  RETURN_IF_ERROR(
      workspace
          .Run({.argv = {"/sbin/depmod", "--config=/dev/null", "--basedir", tree, release},
                .package = "kmod"})
          .status());

  std::string archive;
  TarWriter tar([&](std::string_view bytes) {
    archive += bytes;
    return OkStatus();
  });
  for (const fs::path& file : FilesBelow(tree)) {
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file, kMaxModuleBytes));
    RETURN_IF_ERROR(tar.AddFile(file.lexically_relative(tree), bytes));
  }
  RETURN_IF_ERROR(tar.Finish());
  return archive;
}

}  // namespace snapvm::cli
