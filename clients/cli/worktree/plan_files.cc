#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/worktree/planner.h"

namespace snapvm::cli::worktree {
namespace {

// Of the host's new files, to look for renames in.
constexpr uint64_t kMaxRenameBytes = 512 * kMiB;

class FilePlanner {
 public:
  explicit FilePlanner(Planner& planner)
      : planner_(planner), job_(planner.job), host_(planner.job.host), plan_(planner.plan) {}

  Status Run() {
    for (const auto& [path, entry] : planner_.work) {
      ASSIGN_OR_RETURN(ours_[path], ReadHost(path));
    }
    RETURN_IF_ERROR(KeepHostsOwnFiles());
    Tree base;
    Tree theirs;
    bool host_removed_some = false;
    for (const auto& [path, entry] : planner_.work) {
      if (!ours_.contains(path) || ours_[path] == entry) {
        ours_.erase(path);
        continue;
      }
      base[path] = planner_.InBase(path);
      theirs[path] = entry;
      host_removed_some = host_removed_some || (base[path].exists() && !ours_[path].exists());
    }
    if (host_removed_some) RETURN_IF_ERROR(AddRenameTargets());
    ASSIGN_OR_RETURN(FileMerge merge, MergeFiles(job_, base, ours_, theirs, Sides()));
    plan_.files = std::move(merge.change);
    RETURN_IF_ERROR(CheckMovedFiles());
    RETURN_IF_ERROR(CheckEarlierConflicts());
    for (const auto& [path, stages] : merge.conflicts) {
      plan_.conflicts.push_back({path, ConflictKind(stages)});
    }
    merge.conflicts.merge(both_added_);
    return host_.is_repository() ? PlanIndex(planner_, merge.conflicts) : OkStatus();
  }

 private:
  StatusOr<Entry> ReadHost(const std::string& path) {
    if (host_.root.empty()) return planner_.InBase(path);
    ASSIGN_OR_RETURN(const struct stat status, StatUnder(host_.root, path));
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) return Entry();
    plan_.seen[path] = status;
    return job_.objects.AddFile(Cat(host_.root, "/", path));
  }

  bool IsCleanlyDeleted(const std::string& path) const {
    const auto found = planner_.work.find(path);
    return found != planner_.work.end() && !found->second.exists() && planner_.IsShared(path) &&
           Lookup(path, ours_) == planner_.InBase(path);
  }

  // Takes out of the merge whatever would touch a file that is the host's alone.
  Status KeepHostsOwnFiles() {
    if (host_.root.empty()) return OkStatus();
    Words withheld;
    for (const auto& file : planner_.work) {
      const std::string& path = file.first;
      const Entry ours = ours_[path];
      if (ours == file.second) continue;
      if (!file.second.exists()) {
        if (!planner_.IsShared(path)) ours_.erase(path);
        continue;
      }
      ASSIGN_OR_RETURN(const std::string other, FindInTheWay(host_, path, [&](const auto& there) {
                         return there == path ? ours.exists() && planner_.IsShared(path)
                                              : IsCleanlyDeleted(there);
                       }));
      if (other.empty()) continue;
      ours_.erase(path);
      plan_.conflicts.push_back(
          {path, other == path ? "add/add; yours was not copied in, and stays as it is"
                               : Cat("file/directory; your ", Quoted(other), " stays")});
      // The index can show both versions, and so the guest's counts as delivered.
      if (other == path && ours.exists() && planner_.IsTracked(path)) {
        both_added_[path] = {Entry(), ours, file.second};
      } else {
        withheld.push_back(path);
      }
    }
    for (const std::string& path : withheld) {
      planner_.work.erase(path);
      plan_.transfer.withheld.push_back(path);
    }
    return OkStatus();
  }

  // With the host's new files in view, git carries an edit over to a file that was renamed here.
  Status AddRenameTargets() {
    ASSIGN_OR_RETURN(const Listing listing, ListHost(host_, job_.scratch));
    Words fresh;
    for (const auto& [path, size] : listing.files) {
      if (!planner_.InBase(path).exists() && !planner_.InGuest(path).exists())
        fresh.push_back(path);
    }
    ASSIGN_OR_RETURN(const auto ignored, FindIgnored(job_.lineage.filter, fresh, job_.scratch));
    uint64_t bytes = 0;
    for (const std::string& path : fresh) {
      const uint64_t size = listing.files.at(path);
      if (ignored.contains(path) || bytes + size > kMaxRenameBytes) continue;
      bytes += size;
      ASSIGN_OR_RETURN(ours_[path], ReadHost(path));
    }
    return OkStatus();
  }

  // A merge can put the guest's bytes at a path that the guest did not name.
  Status CheckMovedFiles() {
    Writes moved;
    for (const auto& [path, entry] : plan_.files.after) {
      if (!planner_.work.contains(path)) moved.emplace_back(path, entry);
    }
    ASSIGN_OR_RETURN(const std::vector<Remark> unsafe, FindUnsafe(job_, moved));
    if (unsafe.empty()) return OkStatus();
    plan_.obstacle.Update(absl::FailedPreconditionError(
        Cat("a file that the guest changed has moved to ", Quoted(unsafe[0].path), ", and ",
            unsafe[0].reason, "; use --branch")));
    return OkStatus();
  }

  // Markers inside markers would be beyond anybody.
  Status CheckEarlierConflicts() {
    std::set<std::string> earlier;
    for (const Transfer& transfer : job_.journal.transfers()) {
      earlier.insert(transfer.conflicts.begin(), transfer.conflicts.end());
    }
    for (const std::string& path : earlier) {
      const StatusOr<std::string> text = ReadIfThere(Cat(host_.root, "/", path));
      if (!text.ok() || ("\n" + *text).find("\n<<<<<<< host") == std::string::npos) continue;
      if (plan_.files.after.contains(path)) {
        plan_.obstacle.Update(absl::FailedPreconditionError(
            Cat(Quoted(path), " still has the markers of an earlier conflict; resolve it first")));
      } else {
        plan_.conflicts.push_back({path, "from an earlier apply"});
      }
    }
    return OkStatus();
  }

  Planner& planner_;
  Job& job_;
  const Host& host_;
  Plan& plan_;
  // The host's side of the merge. A path that is not here takes no part.
  Tree ours_;
  Conflicts both_added_;
};

}  // namespace

Status PlanFiles(Planner& planner) { return FilePlanner(planner).Run(); }

}  // namespace snapvm::cli::worktree
