// Describing, listing, making, moving and removing names.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "filetree/directory.h"
#include "filetree/entry.h"
#include "proto/errors.h"
#include "vmm/guest/files/operations.h"

namespace snapvm::guest::files {
namespace {

using filetree::DirectoryReader;
using filetree::JoinPath;
using filetree::PathError;
using filetree::PathParts;
using filetree::SplitPath;

constexpr uint32_t kMaxPageEntries = 1000;
constexpr size_t kMaxPageBytes = kMiB;
// How often work that sends nothing looks whether it is still wanted.
constexpr size_t kEntriesBetweenChecks = 1024;

Status CheckStillWanted(size_t entries, Call& call) {
  const bool abandoned = entries % kEntriesBetweenChecks == 0 && call.Abandoned();
  return abandoned ? absl::CancelledError("the call was abandoned") : OkStatus();
}

StatusOr<api::FileInfo> DescribeAt(int directory, const std::string& name, int flags,
                                   const std::string& path) {
  struct stat status = {};
  if (fstatat(directory, name.c_str(), &status, flags) != 0) return PathError("look up", path);
  ASSIGN_OR_RETURN(api::FileInfo info, filetree::Describe(status, directory, name, path));
  info.set_name(path == "/" ? path : SplitPath(path).leaf);
  return info;
}

// The first `count` names that sort after `after`. Holds no others, however large the directory.
StatusOr<std::set<std::string>> FirstNames(DirectoryReader& directory, const std::string& after,
                                           size_t count, Call& call) {
  std::set<std::string> names;
  for (size_t entries = 1;; ++entries) {
    RETURN_IF_ERROR(CheckStillWanted(entries, call));
    ASSIGN_OR_RETURN(std::string name, directory.Next());
    if (name.empty()) return names;
    if (name <= after || (names.size() == count && name > *names.rbegin())) continue;
    names.insert(std::move(name));
    if (names.size() > count) names.erase(std::prev(names.end()));
  }
}

// Removes the directory `leaf` of `parent` with all that is in it. Links are removed, not followed.
Status RemoveTree(int parent, const std::string& leaf, const std::string& path, Call& call) {
  std::vector<DirectoryReader> levels;
  const auto descend = [&](int directory, const std::string& name,
                           std::string name_path) -> Status {
    if (levels.size() > filetree::kMaxDepth) {
      return Error(api::LIMIT_EXCEEDED, Cat("cannot remove ", Quoted(path), ": it is more than ",
                                            filetree::kMaxDepth, " levels deep; use a command"));
    }
    ASSIGN_OR_RETURN(DirectoryReader below,
                     DirectoryReader::Open(directory, name, O_NOFOLLOW, std::move(name_path)));
    levels.push_back(std::move(below));
    return OkStatus();
  };
  RETURN_IF_ERROR(descend(parent, leaf, path));
  for (size_t entries = 1; !levels.empty(); ++entries) {
    RETURN_IF_ERROR(CheckStillWanted(entries, call));
    ASSIGN_OR_RETURN(const std::string name, levels.back().Next());
    const std::string name_path = JoinPath(levels.back().path(), name);
    if (name.empty()) {
      levels.pop_back();
      const int above = levels.empty() ? parent : levels.back().fd();
      const std::string emptied = SplitPath(name_path).leaf;
      if (unlinkat(above, emptied.c_str(), AT_REMOVEDIR) != 0 && errno != ENOENT) {
        return PathError("remove", name_path);
      }
    } else if (unlinkat(levels.back().fd(), name.c_str(), 0) != 0 && errno != ENOENT) {
      if (errno != EISDIR) return PathError("remove", name_path);
      RETURN_IF_ERROR(descend(levels.back().fd(), name, name_path));
    }
  }
  return OkStatus();
}

}  // namespace

Status Stat(const std::string& path, bool follow_link, Call& call) {
  ASSIGN_OR_RETURN(*call.result().add_files(),
                   DescribeAt(AT_FDCWD, path, follow_link ? 0 : AT_SYMLINK_NOFOLLOW, path));
  return OkStatus();
}

Status List(const std::string& path, const std::string& after, uint32_t limit, Call& call) {
  if (limit == 0 || limit > kMaxPageEntries) limit = kMaxPageEntries;
  v1::Reply& page = call.result();
  std::string last = after;
  // The next page begins after this one's last entry, so there must be one, even if all the names
  // that were chosen have gone by the time that they are described.
  do {
    ASSIGN_OR_RETURN(DirectoryReader directory, DirectoryReader::Open(AT_FDCWD, path, 0, path));
    ASSIGN_OR_RETURN(std::set<std::string> names, FirstNames(directory, last, limit + 1, call));
    size_t page_bytes = 0;
    for (uint32_t i = 0; i < limit && !names.empty() && page_bytes < kMaxPageBytes; ++i) {
      last = names.extract(names.begin()).value();
      StatusOr<api::FileInfo> info =
          DescribeAt(directory.fd(), last, AT_SYMLINK_NOFOLLOW, JoinPath(path, last));
      if (ErrnoOf(info.status()) == ENOENT) continue;
      RETURN_IF_ERROR(info.status());
      page_bytes += info->ByteSizeLong();
      *page.add_files() = *std::move(info);
    }
    page.set_more(!names.empty());
  } while (page.more() && page.files().empty());
  return OkStatus();
}

Status MakeDirectory(const std::string& path, std::optional<mode_t> mode) {
  const PathParts parts = SplitPath(path);
  ASSIGN_OR_RETURN(const Fd parent, filetree::MakeDirectories(parts.parent));
  const char* leaf = parts.leaf.c_str();
  if (mkdirat(parent.get(), leaf, mode.value_or(0755)) == 0) {
    // The umask has no say in a mode that was asked for.
    if (!mode || fchmodat(parent.get(), leaf, *mode, 0) == 0) return OkStatus();
    return PathError("set the mode of", path);
  }
  const int error = errno;
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return OkStatus();
  return PathError("make the directory", path, error);
}

Status Move(const std::string& source, const std::string& destination) {
  if (rename(source.c_str(), destination.c_str()) == 0) return OkStatus();
  int error = errno;
  struct stat status = {};
  if (lstat(source.c_str(), &status) != 0) return PathError("move", source);
  if (error == ENOENT) {
    // Found out first, so that no parents are made for a move that cannot work.
    if (S_ISDIR(status.st_mode) && destination.starts_with(source + "/")) {
      error = EINVAL;
    } else {
      RETURN_IF_ERROR(filetree::MakeDirectories(SplitPath(destination).parent).status());
      if (rename(source.c_str(), destination.c_str()) == 0) return OkStatus();
      error = errno;
    }
  }
  const std::string what = Cat("cannot move ", Quoted(source), " to ", Quoted(destination));
  if (error == EINVAL) return Error(api::INVALID_REQUEST, Cat(what, ", which is inside it"));
  if (error == EXDEV) {
    return Error(api::INVALID_REQUEST, Cat(what, ", on another file system; run mv instead"));
  }
  return ErrnoError(error, what);
}

Status Remove(const std::string& path, bool recursive, Call& call) {
  const PathParts parts = SplitPath(path);
  if (parts.leaf == "." || parts.leaf == "..") {
    return Error(api::INVALID_REQUEST,
                 Cat("cannot remove ", Quoted(path), ": '/', '.' and '..' are never removed"));
  }
  const Fd parent(open(parts.parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!parent.valid()) return PathError("remove", path);
  if (unlinkat(parent.get(), parts.leaf.c_str(), 0) == 0) return OkStatus();
  if (errno != EISDIR) return PathError("remove", path);
  if (unlinkat(parent.get(), parts.leaf.c_str(), AT_REMOVEDIR) == 0) return OkStatus();
  if (errno != ENOTEMPTY || !recursive) return PathError("remove", path);
  return RemoveTree(parent.get(), parts.leaf, path, call);
}

}  // namespace snapvm::guest::files
