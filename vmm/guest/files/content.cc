// Reading and writing one file's content.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "base/units.h"
#include "filetree/atomic_file.h"
#include "filetree/directory.h"
#include "filetree/entry.h"
#include "proto/errors.h"
#include "vmm/guest/files/operations.h"

namespace snapvm::guest::files {
namespace {

using filetree::PathError;

constexpr uint64_t kPieceBytes = 256 * kKiB;
constexpr size_t kMaxKernelSettingBytes = 64 * kKiB;
// The kernel's own limit.
constexpr int kMaxLinks = 40;

// Pipes and devices may never end, or act on being opened.
Status CheckRegular(const struct stat& status, std::string_view verb, const std::string& path) {
  if (S_ISREG(status.st_mode)) return OkStatus();
  if (S_ISDIR(status.st_mode)) return PathError(verb, path, EISDIR);
  return Error(api::INVALID_REQUEST, Cat("cannot ", verb, " ", Quoted(path),
                                         ": it is a pipe, socket or device; use a command"));
}

// Passes the call's data to `take`, until `finish`.
Status ReceiveContent(Call& call, const std::function<Status(std::string_view)>& take) {
  while (true) {
    ASSIGN_OR_RETURN(const v1::Input input, call.Receive());
    if (input.finish()) return OkStatus();
    if (!input.has_data()) return Error(api::INVALID_REQUEST, "a write takes only data");
    RETURN_IF_ERROR(take(input.data()));
  }
}

// Where the links at the end of `path` lead, whether or not anything is there.
StatusOr<std::string> FollowLinks(std::string path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    char buffer[filetree::kMaxPathBytes];
    const ssize_t size = readlink(path.c_str(), buffer, sizeof buffer);
    if (size <= 0) return path;
    const std::string target(buffer, size);
    path = target[0] == '/' ? target : filetree::JoinPath(filetree::SplitPath(path).parent, target);
  }
  return PathError("write", path, ELOOP);
}

// With O_PATH: the deepest directory above `path` that exists.
StatusOr<Fd> OpenAncestor(const std::string& path) {
  for (std::string ancestor = path;;) {
    ancestor = filetree::SplitPath(ancestor).parent;
    Fd directory(open(ancestor.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (directory.valid()) return directory;
    if (errno != ENOENT || ancestor == "/" || ancestor == ".") return PathError("write", path);
  }
}

bool IsKernelSetting(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 &&
         (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
          system.f_type == CGROUP2_SUPER_MAGIC);
}

// Such a file cannot be replaced, and takes its value in one write.
Status WriteKernelSetting(const std::string& path, Call& call) {
  std::string value;
  RETURN_IF_ERROR(ReceiveContent(call, [&](std::string_view data) {
    if (value.size() + data.size() > kMaxKernelSettingBytes) return PathError("write", path, EFBIG);
    value += data;
    return OkStatus();
  }));
  const Fd file(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file.valid() || write(file.get(), value.data(), value.size()) < 0) {
    return PathError("write", path);
  }
  return OkStatus();
}

// Gives `file` the owner of `old` as far as the user may, and returns the mode that it may have.
mode_t InheritOwner(int file, const struct stat& old) {
  mode_t mode = old.st_mode & ALLPERMS;
  // A set-id bit must not pass to another owner.
  if (fchown(file, -1, old.st_gid) != 0) mode &= ~S_ISGID;
  if (fchown(file, old.st_uid, -1) != 0) mode &= ~S_ISUID;
  return mode;
}

}  // namespace

Status Read(const std::string& path, uint64_t offset, uint64_t limit_bytes, Call& call) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return PathError("read", path);
  RETURN_IF_ERROR(CheckRegular(status, "read", path));
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file.valid()) return PathError("read", path);
  const auto start = static_cast<off_t>(std::min<uint64_t>(offset, INT64_MAX));
  if (start != 0 && lseek(file.get(), start, SEEK_SET) < 0) {
    // EINVAL: further than any file here can reach, so past this one's end.
    return errno == EINVAL ? OkStatus() : PathError("read", path);
  }
  // The size in the status is no guide: files in /proc claim to be empty.
  v1::Reply reply;
  std::string& data = *reply.mutable_data();
  for (uint64_t left = limit_bytes == 0 ? UINT64_MAX : limit_bytes; left > 0; left -= data.size()) {
    data.resize(std::min(left, kPieceBytes));
    const ssize_t got = TEMP_FAILURE_RETRY(read(file.get(), data.data(), data.size()));
    if (got < 0 && errno != EAGAIN) return PathError("read", path);
    if (got <= 0) break;
    data.resize(got);
    RETURN_IF_ERROR(call.Send(reply));
  }
  return OkStatus();
}

Status Write(const std::string& path, std::optional<mode_t> mode, Call& call) {
  struct stat old = {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) return PathError("write", path);
  if (replaces) {
    RETURN_IF_ERROR(CheckRegular(old, "write", path));
    // A rename asks only the directory, but a file that the user may not write must stay as it is.
    if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return PathError("write", path);
    if (IsKernelSetting(path)) return WriteKernelSetting(path, call);
  }
  ASSIGN_OR_RETURN(const std::string target, FollowLinks(path));
  const filetree::PathParts parts = filetree::SplitPath(target);
  if (target.ends_with('/') || parts.leaf == "." || parts.leaf == "..") {
    return PathError("write", path, EISDIR);
  }

  // Missing parents are made last, so that a broken upload leaves none.
  ASSIGN_OR_RETURN(const Fd ancestor, OpenAncestor(target));
  ASSIGN_OR_RETURN(filetree::AtomicFile file, filetree::AtomicFile::Create(ancestor.get(), path));
  RETURN_IF_ERROR(ReceiveContent(call, [&](std::string_view data) { return file.Append(data); }));
  const mode_t default_mode = replaces ? InheritOwner(file.fd(), old) : 0644;
  if (fchmod(file.fd(), mode.value_or(default_mode)) != 0) return PathError("write", path);
  ASSIGN_OR_RETURN(const Fd parent, filetree::MakeDirectories(parts.parent));
  return file.Commit(parent.get(), parts.leaf);
}

}  // namespace snapvm::guest::files
