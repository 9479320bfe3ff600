#include "filetree/entry.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "filetree/directory.h"
#include "proto/errors.h"

namespace snapvm::filetree {
namespace {

v1::FileInfo::Type TypeOf(mode_t mode) {
  if (S_ISREG(mode)) return v1::FileInfo::REGULAR;
  if (S_ISDIR(mode)) return v1::FileInfo::DIRECTORY;
  if (S_ISLNK(mode)) return v1::FileInfo::SYMLINK;
  if (S_ISFIFO(mode)) return v1::FileInfo::FIFO;
  return S_ISSOCK(mode) ? v1::FileInfo::SOCKET : v1::FileInfo::DEVICE;
}

}  // namespace

StatusOr<v1::FileInfo> Describe(const struct stat& status, int directory, const std::string& name,
                                std::string_view path) {
  v1::FileInfo info;
  info.set_type(TypeOf(status.st_mode));
  info.set_mode(status.st_mode & ALLPERMS);
  info.set_uid(status.st_uid);
  info.set_gid(status.st_gid);
  info.mutable_modify_time()->set_seconds(status.st_mtim.tv_sec);
  info.mutable_modify_time()->set_nanos(static_cast<int32_t>(status.st_mtim.tv_nsec));
  if (S_ISREG(status.st_mode)) info.set_size_bytes(status.st_size);
  if (S_ISLNK(status.st_mode)) {
    char target[kMaxPathBytes];
    const ssize_t size = readlinkat(directory, name.c_str(), target, sizeof target);
    if (size < 0) return PathError("read the link", path);
    info.set_link_target(target, size);
  }
  return info;
}

Status CheckEntryName(std::string_view name) {
  const size_t depth = std::count(name.begin(), name.end(), '/') + 1;
  if (name.size() > kMaxPathBytes || depth > kMaxDepth) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("the path ", Quoted(name), " is past a copy's limits of ", kMaxPathBytes,
                     " bytes and ", kMaxDepth, " levels; copy an archive of the tree instead"));
  }
  for (size_t begin = 0; begin <= name.size();) {
    const std::string_view part = name.substr(begin, name.find('/', begin) - begin);
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string_view::npos) {
      return Error(v1::INVALID_REQUEST,
                   Cat("the name ", Quoted(name), " does not lie inside the copy's destination"));
    }
    begin += part.size() + 1;
  }
  return OkStatus();
}

}  // namespace snapvm::filetree
