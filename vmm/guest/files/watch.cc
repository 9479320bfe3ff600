// Watching a directory, through inotify.
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "base/text.h"
#include "filetree/directory.h"
#include "filetree/entry.h"
#include "proto/errors.h"
#include "vmm/guest/files/operations.h"

namespace snapvm::guest::files {
namespace {

using api::FileEvent;

constexpr size_t kMaxWatchedDirectories = 100'000;
constexpr int kMaxEventsInReply = 256;
constexpr uint32_t kWatchMask = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE |
                                IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK | IN_ONLYDIR;

// For a directory that had been renamed before it could be watched, or that the user may not read.
constexpr int kMissed = -1;

// How long the first half of a rename waits for the second. With none, the file has left.
constexpr std::chrono::milliseconds kRenameWait(20);
constexpr std::chrono::seconds kAbandonCheckPause(1);

class Watcher {
 public:
  Watcher(std::string root, bool recursive, Call& call)
      : root_(std::move(root)), recursive_(recursive), call_(call) {}

  Status Run() {
    if (!inotify_.valid()) {
      return Error(api::NO_CAPACITY, "the guest has too many watches; end some");
    }
    RETURN_IF_ERROR(AddTree("", /*report=*/false));
    const std::optional<Identity> root = RootIdentity();
    RETURN_IF_ERROR(call_.Send(v1::Reply()));
    while (!root_gone_) {
      const Deadline deadline = departure_ ? After(kRenameWait) : After(kAbandonCheckPause);
      const bool idle = !WaitFor(inotify_.get(), POLLIN, deadline).ok();
      RETURN_IF_ERROR(idle ? SettleDeparture() : ReadEvents());
      // The kernel does not tell of a removed directory while any process is still in it.
      if (idle && RootIdentity() != root) {
        root_gone_ = true;
        RETURN_IF_ERROR(Report(FileEvent::REMOVED, "", true));
      }
      RETURN_IF_ERROR(Flush());
      if (call_.Abandoned()) return absl::CancelledError("the call was abandoned");
    }
    return OkStatus();
  }

 private:
  struct Departure {
    uint32_t cookie = 0;
    std::string path;
    bool directory = false;
  };

  using Identity = std::pair<dev_t, ino_t>;

  std::optional<Identity> RootIdentity() const {
    struct stat info {};
    if (stat(root_.c_str(), &info) != 0) return std::nullopt;
    return Identity(info.st_dev, info.st_ino);
  }

  // Watches `top` and what is below it. A new directory may have been filled before its watch
  // began, so then its entries are reported.
  Status AddTree(const std::string& top, bool report) {
    for (std::vector<std::string> pending = {top}; !pending.empty();) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      const std::string path = filetree::JoinPath(root_, name);
      const int watch = inotify_add_watch(inotify_.get(), path.c_str(),
                                          kWatchMask | (name.empty() ? 0 : IN_DONT_FOLLOW));
      if ((watch < 0 && errno == ENOSPC) || watches_.size() >= kMaxWatchedDirectories) {
        return Error(api::LIMIT_EXCEEDED, Cat("a watch covers at most ", kMaxWatchedDirectories,
                                              " directories; watch one below ", Quoted(root_)));
      }
      if (watch < 0 && (name.empty() || errno == ENOMEM)) return filetree::PathError("watch", path);
      if (watch < 0) {
        watches_[name] = kMissed;
        continue;
      }
      Name(watch, name);
      std::error_code error;
      for (std::filesystem::directory_iterator entry(path, error), end;
           recursive_ && !error && entry != end; entry.increment(error)) {
        std::error_code gone;
        const bool directory = !entry->is_symlink(gone) && entry->is_directory(gone);
        const std::string below = filetree::JoinPath(name, entry->path().filename().string());
        if (report) RETURN_IF_ERROR(Report(FileEvent::CREATED, below, directory));
        if (directory) pending.push_back(below);
      }
      if (error && !name.empty()) {
        Forget(watch);
        watches_[name] = kMissed;
      }
    }
    return OkStatus();
  }

  // After the directory `from` has come to be `to`, or may have become readable.
  Status Follow(const std::string& from, const std::string& to) {
    for (const auto& [rest, watch] : WatchesBelow(from)) {
      if (watch != kMissed) {
        Name(watch, to + rest);
      } else {
        watches_.erase(from + rest);
        RETURN_IF_ERROR(AddTree(to + rest, /*report=*/true));
      }
    }
    return OkStatus();
  }

  void Name(int watch, const std::string& path) {
    Forget(watch);
    paths_[watch] = path;
    watches_[path] = watch;
  }

  void Forget(int watch) {
    const auto known = paths_.extract(watch);
    const auto named = known ? watches_.find(known.mapped()) : watches_.end();
    if (named != watches_.end() && named->second == watch) watches_.erase(named);
  }

  // The watches on `top` and below it, with the rest of their paths.
  std::vector<std::pair<std::string, int>> WatchesBelow(const std::string& top) const {
    std::vector<std::pair<std::string, int>> found;
    if (const auto own = watches_.find(top); own != watches_.end())
      found.emplace_back("", own->second);
    for (auto each = watches_.lower_bound(top + "/");
         each != watches_.end() && each->first.starts_with(top + "/"); ++each) {
      found.emplace_back(each->first.substr(top.size()), each->second);
    }
    return found;
  }

  Status ReadEvents() {
    char buffer[32 * 1024];
    ASSIGN_OR_RETURN(const size_t size, ReadSome(inotify_.get(), buffer));
    inotify_event event{};
    for (size_t at = 0; at < size && !root_gone_; at += sizeof event + event.len) {
      std::memcpy(&event, buffer + at, sizeof event);
      RETURN_IF_ERROR(Take(event.wd, event.mask, event.cookie,
                           event.len > 0 ? buffer + at + sizeof event : ""));
    }
    return OkStatus();
  }

  Status Take(int watch, uint32_t mask, uint32_t cookie, std::string_view leaf) {
    const bool renamed = (mask & IN_MOVED_TO) != 0 && departure_ && departure_->cookie == cookie;
    if (!renamed) RETURN_IF_ERROR(SettleDeparture());
    if ((mask & IN_Q_OVERFLOW) != 0) {
      RETURN_IF_ERROR(AddTree("", /*report=*/false));
      return Report(FileEvent::OVERFLOW, "", true);
    }
    if ((mask & IN_IGNORED) != 0) Forget(watch);
    const auto parent = paths_.find(watch);
    // The parent of any directory but the root tells of it too.
    if (parent == paths_.end() || (leaf.empty() && !parent->second.empty())) return OkStatus();
    const std::string path = filetree::JoinPath(parent->second, leaf);
    const bool directory = leaf.empty() || (mask & IN_ISDIR) != 0;
    root_gone_ = (mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT)) != 0;
    if ((mask & IN_DELETE) != 0) Leave(path);
    if (root_gone_ || (mask & IN_DELETE) != 0) return Report(FileEvent::REMOVED, path, directory);
    if ((mask & IN_MODIFY) != 0) return Report(FileEvent::MODIFIED, path, directory);
    if ((mask & IN_ATTRIB) != 0) {
      RETURN_IF_ERROR(Report(FileEvent::ATTRIBUTES, path, directory));
      return Follow(path, path);
    }
    if ((mask & IN_MOVED_FROM) != 0) {
      departure_ = {cookie, path, directory};
      return OkStatus();
    }
    const std::string old_path = renamed ? std::exchange(departure_, std::nullopt)->path : "";
    RETURN_IF_ERROR(
        Report(renamed ? FileEvent::MOVED : FileEvent::CREATED, path, directory, old_path));
    if (!directory || !recursive_) return OkStatus();
    // A directory that was renamed as soon as it was made has no watch yet.
    if (!renamed || !watches_.contains(old_path)) return AddTree(path, /*report=*/true);
    return Follow(old_path, path);
  }

  void Leave(const std::string& top) {
    for (const auto& [rest, watch] : WatchesBelow(top)) {
      if (watch != kMissed) inotify_rm_watch(inotify_.get(), watch);
      Forget(watch);
      watches_.erase(top + rest);
    }
  }

  Status SettleDeparture() {
    const std::optional<Departure> left = std::exchange(departure_, std::nullopt);
    if (!left) return OkStatus();
    Leave(left->path);
    return Report(FileEvent::REMOVED, left->path, left->directory);
  }

  Status Report(FileEvent::Kind kind, const std::string& path, bool directory,
                const std::string& old_path = "") {
    FileEvent& event = *reply_.add_events();
    event.set_kind(kind);
    event.set_path(path);
    event.set_old_path(old_path);
    event.set_directory(directory);
    return reply_.events_size() < kMaxEventsInReply ? OkStatus() : Flush();
  }

  Status Flush() {
    return reply_.events().empty() ? OkStatus() : call_.Send(std::exchange(reply_, {}));
  }

  const std::string root_;
  const bool recursive_;
  Call& call_;
  const Fd inotify_{inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
  std::map<int, std::string> paths_;  // From the root.
  std::map<std::string, int> watches_;
  std::optional<Departure> departure_;
  v1::Reply reply_;
  bool root_gone_ = false;
};

}  // namespace

Status Watch(const std::string& path, bool recursive, Call& call) {
  return Watcher(path, recursive, call).Run();
}

}  // namespace snapvm::guest::files
