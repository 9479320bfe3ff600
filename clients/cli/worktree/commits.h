// Checks the guest's commits, and joins them to the host's.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/worktree/guard.h"

namespace snapvm::cli::worktree {

struct Commit {
  std::string id;
  std::string subject;
  // For a merge, those that differ from all its parents.
  Writes writes;
};

// Those that lead to `tip`, and to none of `known`. Parents come first. FAILED_PRECONDITION past
// 10,000.
StatusOr<std::vector<Commit>> ListCommits(Objects& objects, const std::string& tip,
                                          const Words& known);

struct Join {
  enum Kind {
    // The guest has none that the host lacks.
    kNothing,
    kFastForward,
    kMerge,
    // The host's branch no longer leads to the base, so they are made anew on top of it.
    kRebase,
    // A merge that the user must finish.
    kConflict,
    kImpossible,
  };

  Kind kind = kNothing;
  // The commit that has the work of both. For kConflict and kImpossible, the host's.
  std::string head;
  // What the index should hold: a commit or a tree, and for kConflict the unmerged paths.
  Merged index;
  // For kImpossible.
  std::string problem;
};

// `base` is the latest commit that both have seen. Any may be empty.
StatusOr<Join> JoinCommits(Job& job, const std::string& base, const std::string& guest);

// The message of a merge.
std::string MergeMessage(const std::string& guest);

// "NAME <EMAIL> SECONDS ZONE", with the user's name if git has one, and the snapshot's time. So the
// same merge always gives the same commit.
std::string CommitIdentity(const Job& job);

}  // namespace snapvm::cli::worktree
