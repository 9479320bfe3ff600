#include "vmm/guest/run_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"
#include "vmm/guest/users.h"

namespace snapvm::guest {
namespace {

namespace fs = std::filesystem;

Status SetOwnerAndMode(const std::string& path, uid_t uid, gid_t gid, mode_t mode) {
  if (lchown(path.c_str(), uid, gid) == 0 &&
      (S_ISLNK(mode) || chmod(path.c_str(), mode & ALLPERMS) == 0)) {
    return OkStatus();
  }
  return ErrnoError(path);
}

// Sockets and pipes are left out, since nothing has them open.
Status CopyToRun(const fs::path& source, const std::string& target) {
  struct stat info {};
  if (lstat(source.c_str(), &info) != 0) return ErrnoError(target);
  std::error_code error;
  if (S_ISDIR(info.st_mode)) {
    fs::create_directory(target, error);
  } else if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode)) {
    fs::copy(source, target, fs::copy_options::copy_symlinks, error);
  } else {
    return OkStatus();
  }
  if (error) return ErrnoError(error.value(), Cat("copy the image's ", Quoted(target)));
  return SetOwnerAndMode(target, info.st_uid, info.st_gid, info.st_mode);
}

// Such as "d /run/postgresql 2775 postgres postgres - -".
Status ApplyTmpfilesLine(absl::string_view line) {
  std::vector<std::string> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  words.resize(5, "-");
  const std::string path(absl::StripPrefix(words[1], "/var"));
  if ((words[0][0] != 'd' && words[0][0] != 'D') || !path.starts_with("/run/") ||
      path.find('%') != std::string::npos || access(path.c_str(), F_OK) == 0) {
    return OkStatus();
  }
  // It would tell programs that systemd runs.
  if (path.starts_with("/run/systemd")) return OkStatus();
  const auto given = [](const std::string& word, const char* usual) {
    return word == "-" ? usual : word;
  };
  ASSIGN_OR_RETURN(const User owner,
                   ResolveUser(Cat(given(words[3], "0"), ":", given(words[4], "0"))));
  const std::string mode = given(words[2], "755");
  std::error_code error;
  fs::create_directories(path, error);
  return SetOwnerAndMode(
      path, owner.uid, owner.gid,
      std::strtoul(mode.c_str() + std::min(mode.find_first_not_of("~:"), mode.size()), nullptr, 8));
}

}  // namespace

Status FillRunDirectory(const Fd& hidden) {
  Status status;
  const std::string root = Cat("/proc/self/fd/", hidden.get(), "/");
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string target = "/run/" + entry->path().string().substr(root.size());
    if (target == kRunDirectory) {
      entry.disable_recursion_pending();
    } else {
      status.Update(CopyToRun(entry->path(), target));
    }
  }
  if (mkdir("/run/lock", 0755) == 0) chmod("/run/lock", 01777);
  for (const char* directory : {"/etc/tmpfiles.d", "/usr/lib/tmpfiles.d"}) {
    for (fs::directory_iterator file(directory, error), end; !error && file != end;
         file.increment(error)) {
      if (file->path().extension() != ".conf") continue;
      const std::string rules = ReadRegularFile(file->path(), kMiB);
      for (const absl::string_view line : absl::StrSplit(rules, '\n')) {
        status.Update(ApplyTmpfilesLine(line));
      }
    }
  }
  return status;
}

}  // namespace snapvm::guest
