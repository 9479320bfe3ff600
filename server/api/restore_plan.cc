#include "server/api/restore_plan.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "filetree/entry.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

using v1::FileInfo;

// About a million paths of the usual length.
constexpr uint64_t kMaxPlanBytes = 512 * kMiB;
constexpr uint64_t kPlanEntryBytes = 320;

constexpr char kSuperuser[] = "0:0";

// Empty for a name in the root.
std::string_view ParentOf(std::string_view path) { return path.substr(0, path.rfind('/')); }

bool IsDirectory(const v1::DiskFile& file) { return file.info().type() == FileInfo::DIRECTORY; }

bool SameOwner(const FileInfo& a, const FileInfo& b) {
  return a.uid() == b.uid() && a.gid() == b.gid();
}

bool SameAttributes(const v1::DiskFile& a, const v1::DiskFile& b) {
  return std::ranges::equal(a.attributes(), b.attributes(), [](const auto& x, const auto& y) {
    return x.name() == y.name() && x.value() == y.value();
  });
}

Status CannotRestore(const FileInfo& file, std::string_view cause) {
  return Error(v1::INVALID_REQUEST, Cat(Quoted(file.name()), " cannot be restored by itself: ",
                                        cause, "; give another path, or rewind the whole session"));
}

Status CheckChangeable(const v1::DiskFile& file) {
  if (!file.immutable() && !file.append_only()) return OkStatus();
  return CannotRestore(file.info(), "chattr has made it immutable or append-only");
}

Status CheckWhole(const v1::DiskFile& file) {
  if (file.problem().empty()) return OkStatus();
  return Error(v1::DISK_UNREADABLE,
               Cat(Quoted(file.info().name()), " cannot be read in full: ", file.problem(),
                   "; give another path, or rewind the whole session"));
}

}  // namespace

bool IsWithin(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/');
}

Status RestorePlan::Add(const v1::DiskChange& change) {
  const v1::DiskFile& present = change.before();
  const v1::DiskFile& wanted = change.after();
  RETURN_IF_ERROR(CheckChangeable(present));
  if (!remade_.empty() && IsWithin(change.path(), remade_.back())) {
    if (!change.has_after()) ++changed_paths_;
    return OkStatus();
  }
  if (!change.has_before()) return Add(wanted);
  if (!change.has_after()) {
    ++changed_paths_;
    if (!removals_.empty() && IsWithin(change.path(), removals_.back())) return OkStatus();
    removals_.push_back(change.path());
    return Reserve(present.info());
  }
  if (IsDirectory(present) && IsDirectory(wanted)) {
    if (SameOwner(present.info(), wanted.info()) && SameAttributes(present, wanted)) {
      RETURN_IF_ERROR(CheckWhole(present));
      RETURN_IF_ERROR(CheckWhole(wanted));
      RETURN_IF_ERROR(CheckChangeable(wanted));
      ++changed_paths_;
      directories_[change.path()] = {wanted.info(), present.info().mode()};
      return Reserve(wanted.info());
    }
    remade_.push_back(change.path());
  }
  // A copy puts any other file in place of another in one instant.
  const bool leaves_gap =
      wanted.info().type() == FileInfo::SOCKET && present.info().type() != FileInfo::SOCKET;
  if (IsDirectory(present) || IsDirectory(wanted) || leaves_gap) removals_.push_back(change.path());
  if (leaves_gap) ++changed_paths_;
  return Add(wanted);
}

Status RestorePlan::Add(const v1::DiskFile& file) {
  const FileInfo& info = file.info();
  RETURN_IF_ERROR(CheckWhole(file));
  // It is of no use without the process that listened on it.
  if (info.type() == FileInfo::SOCKET) return OkStatus();
  RETURN_IF_ERROR(CheckChangeable(file));
  if (info.type() == FileInfo::DEVICE) return CannotRestore(info, "it is a device");
  if (!file.attributes().empty()) {
    return CannotRestore(info,
                         Cat("it has the extended attribute ", Quoted(file.attributes(0).name())));
  }
  RETURN_IF_ERROR(Reserve(info));
  ++changed_paths_;
  if (IsDirectory(file)) {
    directories_[info.name()] = {info};
    return OkStatus();
  }
  const auto inode = static_cast<uint32_t>(file.inode());
  files_[info.name()] = {info, inode};
  if (file.link_count() < 2 || linked_inodes_.insert(inode).second) {
    // Sparse files can claim any size.
    content_bytes_ += std::min(info.size_bytes(), UINT64_MAX - content_bytes_);
  }
  return OkStatus();
}

Status RestorePlan::Reserve(const FileInfo& info) {
  if (std::ranges::count(info.name(), '/') > static_cast<int>(filetree::kMaxDepth)) {
    return CannotRestore(info, Cat("it is more than ", filetree::kMaxDepth, " levels deep"));
  }
  held_bytes_ += kPlanEntryBytes + 2 * info.name().size() + info.link_target().size();
  if (held_bytes_ <= kMaxPlanBytes) return OkStatus();
  return Error(v1::LIMIT_EXCEEDED, Cat("more than ", changed_paths_, " paths differ; give a ",
                                       "narrower path, or rewind the whole session"));
}

Status RestorePlan::Complete(
    const std::function<StatusOr<FileInfo>(const std::string&)>& describe) {
  const auto add_parents = [&](std::string_view path) -> Status {
    while (!(path = ParentOf(path)).empty() && !directories_.contains(path)) {
      const std::string name(path);
      ASSIGN_OR_RETURN(FileInfo info, describe(name));
      info.set_name(name);
      RETURN_IF_ERROR(Reserve(info));
      directories_[name] = {info, info.mode()};
    }
    return OkStatus();
  };
  for (const auto& [path, directory] : directories_) RETURN_IF_ERROR(add_parents(path));
  for (const auto& [path, file] : files_) RETURN_IF_ERROR(add_parents(path));
  for (const std::string& path : removals_) RETURN_IF_ERROR(add_parents(path));

  for (auto& [path, directory] : directories_) {
    directory.open_mode = directory.info.mode();
    if (directory.present_mode) continue;
    OpenParents(directory.info);
    const auto parent = directories_.find(ParentOf(path));
    if (parent == directories_.end() || parent->second.present_mode) continue;
    directory.round =
        parent->second.round + (SameOwner(directory.info, parent->second.info) ? 0 : 1);
  }
  for (const auto& [path, file] : files_) OpenParents(file.info);
  return OkStatus();
}

void RestorePlan::OpenParents(const FileInfo& entry) {
  uint32_t needed = S_IWOTH | S_IXOTH;
  for (std::string_view path = entry.name(); !(path = ParentOf(path)).empty(); needed = S_IXOTH) {
    Directory& parent = directories_.find(path)->second;
    const bool same_user = parent.info.uid() == entry.uid();
    const bool same_group = parent.info.gid() == entry.gid();
    const bool is_written = needed != S_IXOTH;
    // Otherwise the entry would get the directory's group.
    if (is_written && !same_group) parent.open_mode &= ~S_ISGID;
    if (entry.uid() == 0) return;
    if (is_written && !same_user) parent.open_mode &= ~S_ISVTX;
    parent.open_mode |= needed << (same_user ? 6 : same_group ? 3 : 0);
  }
}

std::vector<std::string> RestorePlan::DirectoriesWithIgnoreRules() const {
  std::vector<std::string> found;
  if (files_.empty()) return found;
  for (const auto& [path, directory] : directories_) {
    if (directory.present_mode || files_.contains(path + "/.gitignore")) found.push_back(path);
  }
  return found;
}

void RestorePlan::Touch(const std::function<bool(const std::string&)>& chosen,
                        const google::protobuf::Timestamp& now) {
  constexpr int64_t kNanosPerSecond = 1'000'000'000;
  std::map<std::pair<int64_t, int32_t>, std::vector<FileInfo*>> by_time;
  for (auto& [path, file] : files_) {
    const google::protobuf::Timestamp& time = file.info.modify_time();
    if (chosen(path)) by_time[{time.seconds(), time.nanos()}].push_back(&file.info);
  }
  int64_t nanos = now.nanos();
  for (const auto& [time, files] : by_time) {
    ++nanos;
    for (FileInfo* file : files) {
      file->mutable_modify_time()->set_seconds(now.seconds() + nanos / kNanosPerSecond);
      file->mutable_modify_time()->set_nanos(static_cast<int32_t>(nanos % kNanosPerSecond));
    }
  }
}

Status RestorePlan::ForEachCopy(const std::function<Status(const Copy&)>& take) const {
  constexpr int kOpeningRound = -1;
  // All names of a file have to be in one copy, so files wait for every directory.
  constexpr int kFilesRound = INT_MAX;
  std::map<std::tuple<int, uint32_t, uint32_t>, std::vector<std::string_view>> groups;
  for (const auto& [path, directory] : directories_) {
    if (!directory.present_mode) {
      groups[{directory.round, directory.info.uid(), directory.info.gid()}].push_back(path);
    } else if (directory.open_mode != directory.present_mode) {
      groups[{kOpeningRound, 0, 0}].push_back(path);
    }
  }
  for (const auto& [path, file] : files_) {
    groups[{kFilesRound, file.info.uid(), file.info.gid()}].push_back(path);
  }
  for (const auto& [key, paths] : groups) {
    const auto& [round, uid, gid] = key;
    Copy copy = MakeCopy(Cat(uid, ":", gid), paths, /*last=*/false);
    if (uid != 0 && ParentOf(paths.front()).empty()) copy.name_to_move = paths.front().substr(1);
    RETURN_IF_ERROR(take(copy));
  }
  return OkStatus();
}

RestorePlan::Copy RestorePlan::LastCopy() const {
  std::vector<std::string_view> paths;
  for (const auto& [path, directory] : directories_) {
    // An owner's copy loses the set-group-id bit, if it was not in the directory's group.
    const uint32_t mode = directory.info.mode();
    if (directory.open_mode != mode || (mode & S_ISGID) != 0) paths.push_back(path);
  }
  return paths.empty() ? Copy() : MakeCopy(kSuperuser, paths, /*last=*/true);
}

RestorePlan::Copy RestorePlan::MakeCopy(std::string user,
                                        const std::vector<std::string_view>& paths,
                                        bool last) const {
  std::set<std::string_view> all;
  for (std::string_view path : paths) {
    while (!path.empty() && all.insert(path).second) path = ParentOf(path);
  }
  Copy copy{.user = std::move(user)};
  copy.entries.emplace_back().info.set_type(FileInfo::DIRECTORY);
  std::map<uint32_t, std::string_view> first_names;
  for (const std::string_view path : all) {
    Entry& entry = copy.entries.emplace_back();
    if (const auto directory = directories_.find(path); directory != directories_.end()) {
      entry.info.set_type(FileInfo::DIRECTORY);
      entry.info.set_mode(last ? directory->second.info.mode() : directory->second.open_mode);
    } else {
      entry = files_.find(path)->second;
    }
    entry.info.set_name(std::string(path.substr(1)));
    if (entry.info.type() != FileInfo::REGULAR || !linked_inodes_.contains(entry.inode)) continue;
    if (const auto [first, is_new] = first_names.emplace(entry.inode, path.substr(1)); !is_new) {
      entry.info.set_type(FileInfo::HARD_LINK);
      entry.info.set_link_target(std::string(first->second));
      entry.info.clear_size_bytes();
    }
  }
  return copy;
}

}  // namespace snapvm::server
