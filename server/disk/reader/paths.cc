#include "server/disk/reader/paths.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "proto/errors.h"
#include "server/disk/frames.h"

namespace snapvm::reader {
namespace {

constexpr int kMaxLinks = 40;  // As in Linux.

// `parts` has the next part last.
void PushParts(std::string_view path, std::vector<std::string>& parts) {
  const std::vector<std::string> more = absl::StrSplit(ToAbsl(path), '/');
  parts.insert(parts.end(), more.rbegin(), more.rend());
}

Status Missing(const std::string& path) {
  for (const char* mount : {"/dev/", "/proc/", "/run/", "/sys/"}) {
    if (path.starts_with(mount)) {
      return Error(v1::FILE_NOT_FOUND, Cat(Quoted(path), " is not on the disk: a guest keeps ",
                                           mount, " in memory; 'snapctl inspect' can look there"));
    }
  }
  return Error(v1::FILE_NOT_FOUND, Cat("there is no file or directory ", Quoted(path)));
}

Status Unreadable(const std::string& path, std::string_view cause) {
  return Damaged(Cat(Quoted(path), " cannot be read: ", cause));
}

}  // namespace

std::string JoinPath(std::string_view directory, std::string_view name) {
  return Cat(directory, directory == "/" ? "" : "/", name);
}

StatusOr<Found> Resolve(FileSystem& files, std::string_view path, bool follow) {
  // ".." is taken from here, and not from what a directory says its parent is.
  std::vector<Found> trail = {{"/", kRootInode}};
  std::vector<std::string> parts;
  PushParts(path, parts);
  for (int links = 0; !parts.empty();) {
    const std::string name = std::move(parts.back());
    parts.pop_back();
    if (name == ".." && trail.size() > 1) trail.pop_back();
    if (name.empty() || name == "." || name == "..") continue;

    const FileSystem::Directory directory = files.List(trail.back().inode);
    std::string here = JoinPath(trail.back().path, name);
    const auto entry = directory.entries.find(name);
    if (entry == directory.entries.end()) {
      if (directory.problem.ok()) return Missing(here);
      return Unreadable(trail.back().path, ToStd(directory.problem.message()));
    }
    if (here.size() > kMaxPathBytes) return Unreadable(here, "its path is over 4,095 bytes");
    const v1::DiskFile file = files.Describe(entry->second);
    const v1::FileInfo::Type type = file.info().type();
    if (type == v1::FileInfo::DIRECTORY ||
        (parts.empty() && !(follow && type == v1::FileInfo::SYMLINK))) {
      trail.push_back({std::move(here), entry->second});
    } else if (!file.problem().empty()) {
      return Unreadable(here, file.problem());
    } else if (type != v1::FileInfo::SYMLINK) {
      return Error(v1::FILE_NOT_DIRECTORY, Cat(Quoted(here), " is not a directory"));
    } else if (++links > kMaxLinks) {
      return Error(v1::FILE_NOT_FOUND,
                   Cat(Quoted(path), " leads through more than ", kMaxLinks, " links, or a loop"));
    } else {
      if (file.info().link_target().starts_with('/')) trail.resize(1);
      PushParts(file.info().link_target(), parts);
    }
  }
  return std::move(trail.back());
}

Walk::Stop Walk::Visit(const std::string& path, Inode inode) {
  Stop stop{files_.Describe(inode)};
  stop.file.mutable_info()->set_name(path);
  if (stop.file.info().type() != v1::FileInfo::DIRECTORY) return stop;
  if (!entered_.insert(inode).second) {
    NoteProblem(stop.file,
                Damaged("it is a second name for a directory, whose entries came earlier"));
    return stop;
  }
  FileSystem::Directory directory = files_.List(inode);
  NoteProblem(stop.file, directory.problem);
  const auto too_long = [&](const auto& entry) {
    return path.size() + 1 + entry.first.size() > kMaxPathBytes;
  };
  if (std::erase_if(directory.entries, too_long) > 0) {
    NoteProblem(stop.file, Damaged("it has entries whose paths are over 4,095 bytes"));
  }
  stop.entries = std::move(directory.entries);
  return stop;
}

}  // namespace snapvm::reader
