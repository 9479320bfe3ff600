#include "vmm/guest/shell_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/text.h"
#include "base/units.h"
#include "vmm/guest/system.h"

namespace snapvm::guest {

ShellFiles::~ShellFiles() {
  for (const std::string& path : paths_) (void)std::remove(path.c_str());
}

StatusOr<std::string> ShellFiles::Make(const char* suffix, mode_t type) {
  const std::string& path = paths_.emplace_back(PathOf(suffix));
  const int made = S_ISDIR(type) ? mkdir(path.c_str(), 0700) : mknod(path.c_str(), type | 0600, 0);
  if (made != 0 || lchown(path.c_str(), owner_, -1) != 0) {
    const int error = errno;
    return ErrnoError(error, Cat("cannot make the shell's files in ", kRunDirectory));
  }
  return path;
}

StatusOr<std::string> ShellFiles::Write(const char* suffix, const std::string& content) {
  ASSIGN_OR_RETURN(std::string path, Make(suffix, S_IFREG));
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_NONBLOCK));
  RETURN_IF_ERROR(Annotate(WriteAllAt(file.get(), content, 0), path));
  return path;
}

std::vector<std::string> ShellReports::Names() const {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

bool ShellReports::Has(const std::string& name) const {
  return faccessat(AT_FDCWD, PathOf(name).c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

std::optional<std::string> ShellReports::FindSuffix(const std::string& prefix) const {
  for (const std::string& name : Names()) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return std::nullopt;
}

std::string ShellReports::Read(const std::string& name) const {
  constexpr size_t kMaxStateBytes = 8 * kMiB;
  const Fd file(open(PathOf(name).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat info {};
  if (fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) return "";
  return ReadToEnd(file.get(), kMaxStateBytes).value_or("");
}

void ShellReports::RemoveAllBut(const std::string& kept) const {
  for (const std::string& name : Names()) {
    if (name != kept) unlink(PathOf(name).c_str());
  }
}

}  // namespace snapvm::guest
