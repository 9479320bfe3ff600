#include "clients/cli/worktree/standing.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "clients/cli/worktree/base.h"

namespace snapvm::cli::worktree {
namespace {

// What has become of an apply's change to one file.
enum class Fate {
  kKept,
  // It is gone, though the file may have other edits.
  kReverted,
  // Its lines were edited again, or only some are there.
  kUnclear,
};

// The paths where `host` has the whole change from `from` to `to`: merging it in does nothing.
StatusOr<Words> PathsWithChange(Job& job, const Tree& host, const Tree& from, const Tree& to) {
  ASSIGN_OR_RETURN(const FileMerge merge, MergeFiles(job, from, host, to, {}));
  Words paths;
  for (const auto& [path, entry] : host) {
    if (!merge.change.after.contains(path) && !merge.conflicts.contains(path)) {
      paths.push_back(path);
    }
  }
  return paths;
}

// Follows applies back from the latest, and looks for their changes in the host's files.
class UndoFinder {
 public:
  explicit UndoFinder(Job& job) : job_(job) {}

  // Whether this one and all later ones are undone: everything is reverted, as after `git reset
  // --hard` and `git clean`, or their commits are, as after `git merge --abort`. A conflict that
  // was settled for the host's side looks the same, so it is no sign by itself. `prior` is the
  // `files` of the transfer before it.
  StatusOr<bool> Add(const Transfer& transfer, const Tree& prior) {
    const std::set<std::string> conflicts(transfer.conflicts.begin(), transfer.conflicts.end());
    conflicts_.insert(conflicts.begin(), conflicts.end());
    committed_.insert(transfer.committed.begin(), transfer.committed.end());
    const bool has_commits = !transfer.new_head.empty();
    has_sign_ = has_sign_ || has_commits;
    TreeChange unclear;
    for (const auto& [path, replaced] : transfer.replaced) {
      has_sign_ = has_sign_ || !conflicts.contains(path);
      RETURN_IF_ERROR(CompareEntries(path, replaced, Lookup(path, prior, job_.copied()),
                                     Lookup(path, transfer.files, job_.copied()), unclear));
    }
    // One kept change settles it, so a long run of applies does not cost a merge each.
    const bool settled = std::ranges::any_of(fates_, [&](const auto& file) {
      return file.second == Fate::kKept && (!has_commits || committed_.contains(file.first));
    });
    if (!settled && !unclear.after.empty()) RETURN_IF_ERROR(CompareLines(unclear));
    const bool all_reverted = std::ranges::all_of(
        fates_, [](const auto& file) { return file.second == Fate::kReverted; });
    return (has_sign_ && all_reverted) || (has_commits && AreCommitsReverted());
  }

  std::set<std::string> Survivors() const {
    std::set<std::string> paths;
    for (const auto& [path, fate] : fates_) {
      if (fate != Fate::kReverted && !committed_.contains(path)) paths.insert(path);
    }
    return paths;
  }

 private:
  // The guest changed `path` from `before` to `after`, and the host had `replaced`. If only the
  // file's lines can tell its fate, this adds it to `unclear`.
  Status CompareEntries(const std::string& path, const Entry& replaced, const Entry& before,
                        const Entry& after, TreeChange& unclear) {
    if (!on_host_.contains(path)) {
      ASSIGN_OR_RETURN(on_host_[path], HashOnHost(job_.host, path));
    }
    const Entry& now = on_host_[path];
    Fate& fate = fates_.try_emplace(path, Fate::kUnclear).first->second;
    if (now == replaced) {
      fate = Fate::kReverted;
    } else if (fate == Fate::kKept || now == after) {
      fate = Fate::kKept;
    } else if (before.exists() != after.exists()) {
      fate = now.exists() == after.exists() ? Fate::kKept : Fate::kReverted;
    } else {
      fate = Fate::kUnclear;
      if (now.exists() && before != after) {
        unclear.before[path] = before;
        unclear.after[path] = after;
      }
    }
    return OkStatus();
  }

  Status CompareLines(const TreeChange& change) {
    Tree host;
    for (const auto& [path, entry] : change.after) {
      ASSIGN_OR_RETURN(host[path], job_.objects.AddFile(Cat(job_.host.root, "/", path)));
    }
    ASSIGN_OR_RETURN(const Words reverted,
                     PathsWithChange(job_, host, change.after, change.before));
    for (const std::string& path : reverted) fates_[path] = Fate::kReverted;
    ASSIGN_OR_RETURN(const Words kept, PathsWithChange(job_, host, change.before, change.after));
    for (const std::string& path : kept) fates_[path] = Fate::kKept;
    return OkStatus();
  }

  // The commits have left the branch, by a reset or by an amend or a squash. In doubt it was a
  // reset: then a mistake shows as a conflict, where the other would remove the guest's work. After
  // an aborted merge the user may well have gone on with some of its files.
  bool AreCommitsReverted() const {
    bool any = false;
    bool all_reverted = true;
    bool any_kept = false;
    bool conflicted = false;
    bool clean_one_reverted = false;
    for (const auto& [path, fate] : fates_) {
      if (!committed_.contains(path)) continue;
      const bool reverted = fate == Fate::kReverted;
      any = true;
      all_reverted = all_reverted && reverted;
      any_kept = any_kept || fate == Fate::kKept;
      conflicted = conflicted || conflicts_.contains(path);
      clean_one_reverted = clean_one_reverted || (reverted && !conflicts_.contains(path));
    }
    return (any && all_reverted) || (clean_one_reverted && (conflicted || !any_kept));
  }

  Job& job_;
  Tree on_host_;
  std::map<std::string, Fate> fates_;
  std::set<std::string> committed_;
  std::set<std::string> conflicts_;
  bool has_sign_ = false;
};

}  // namespace

StatusOr<Standing> FindStanding(Job& job) {
  Standing standing;
  const std::vector<Transfer>& transfers = job.journal.transfers();
  for (const Transfer& transfer : transfers) {
    standing.absent.insert(transfer.undone.begin(), transfer.undone.end());
    if (!transfer.to_branch) continue;
    ASSIGN_OR_RETURN(const bool merged, job.objects.IsAncestor(transfer.new_head, job.host.head));
    if (!merged) standing.absent.insert(transfer.number);
  }
  if (IsMidOperation(job.host)) return standing;
  const auto is_present = [&](const Transfer& one) {
    return !standing.absent.contains(one.number);
  };
  const Tree none;
  UndoFinder finder(job);
  std::vector<int64_t> since;
  for (auto next = transfers.rbegin(); next != transfers.rend(); ++next) {
    if (next->to_branch || !is_present(*next)) continue;
    ASSIGN_OR_RETURN(const bool kept, job.objects.IsAncestor(next->new_head, job.host.head));
    if (kept || !next->sync_hash.empty()) break;
    since.push_back(next->number);
    const auto prior = std::find_if(next + 1, transfers.rend(), is_present);
    ASSIGN_OR_RETURN(const bool undone,
                     finder.Add(*next, prior != transfers.rend() ? prior->files : none));
    if (!undone) continue;
    standing.undone = since;
    standing.survivors = finder.Survivors();
  }
  standing.absent.insert(standing.undone.begin(), standing.undone.end());
  return standing;
}

}  // namespace snapvm::cli::worktree
