// The base of a three-way merge: the latest state that both sides have seen.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "clients/cli/worktree/job.h"

namespace snapvm::cli::worktree {

struct Base {
  // Over the files that were copied in.
  Tree files;
  // The same, for the files that have passed between the two. Others on the host are not ours to
  // touch.
  Tree shared;
  std::string commit;
  // Whether `commit` may be later than the snapshot.
  bool commit_is_ahead = false;
  bool after_apply = false;
  // Its moment in the session's history. 0 for the copy.
  int64_t time_ns = 0;
  // The numbers of the applies that the user has undone, and that the journal does not yet say so
  // of.
  std::vector<int64_t> undone;
};

// From the copy, the syncs and, unless `forget_applies`, the applies that lead to the snapshot.
StatusOr<Base> ChooseBase(Job& job, bool forget_applies);

// The paths where two trees over the copied files differ, but for those that `filter` hides.
StatusOr<Words> DifferingPaths(Job& job, const Tree& one, const Tree& other,
                               const v1::PathFilter& filter);

struct FileMerge {
  // From ours to the result.
  TreeChange change;
  Conflicts conflicts;
};

// The three trees need have only the paths that differ.
StatusOr<FileMerge> MergeFiles(Job& job, const Tree& base, const Tree& ours, const Tree& theirs,
                               const Sides& sides);

// The file or link on the host. An entry that does not exist for anything else.
StatusOr<Entry> HashOnHost(const Host& host, const std::string& path);

// Whether git is in the middle of a merge, a rebase or the like.
bool IsMidOperation(const Host& host);

}  // namespace snapvm::cli::worktree
