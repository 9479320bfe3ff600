#include "vmm/guest/renewed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "vmm/guest/system.h"

namespace snapvm::guest {

RenewedFile::RenewedFile(std::string path)
    : path_(std::move(path)), hidden_path_(std::string(path_).insert(path_.rfind('/') + 1, ".")) {}

Status RenewedFile::Replace(std::string_view content) {
  if (Exchange(content)) return OkStatus();
  hidden_ = {};
  RETURN_IF_ERROR(ReplaceFile(path_, content));
  shown_ = Keep(path_);
  if (ReplaceFile(hidden_path_, content).ok()) hidden_ = Keep(hidden_path_);
  return OkStatus();
}

RenewedFile::Copy RenewedFile::Keep(const std::string& path) {
  Copy copy{Fd(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC))};
  if (fstat(copy.file.get(), &copy.made) != 0) copy.file.Reset();
  return copy;
}

bool RenewedFile::Exchange(std::string_view content) {
  struct stat now {};
  if (!hidden_.file.valid() || lstat(hidden_path_.c_str(), &now) != 0) return false;
  const struct stat& made = hidden_.made;
  const bool untouched = now.st_dev == made.st_dev && now.st_ino == made.st_ino &&
                         now.st_mode == made.st_mode && now.st_uid == made.st_uid &&
                         now.st_gid == made.st_gid && now.st_nlink == 1;
  const auto size = static_cast<off_t>(content.size());
  if (!untouched || pwrite(hidden_.file.get(), content.data(), content.size(), 0) != size ||
      (now.st_size > size && ftruncate(hidden_.file.get(), size) != 0) ||
      renameat2(AT_FDCWD, hidden_path_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
    return false;
  }
  std::swap(shown_, hidden_);
  return true;
}

}  // namespace snapvm::guest
