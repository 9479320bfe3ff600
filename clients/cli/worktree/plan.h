// All that `apply` would do. `changes` prints this very plan.
#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <vector>

#include "clients/cli/worktree/base.h"
#include "clients/cli/worktree/commits.h"
#include "clients/cli/worktree/guest.h"

namespace snapvm::cli::worktree {

struct PlanOptions {
  // As if nothing had been applied yet.
  bool again = false;
  // Makes this branch, and leaves the work tree and the index alone.
  std::string branch;
};

struct Plan {
  // What changes in the work tree, or with a branch in its last commit.
  TreeChange files;
  // The guest's permissions, for files that are new.
  std::map<std::string, uint32_t> permissions;
  // The host's files as the plan saw them. Other paths had nothing, or a directory.
  std::map<std::string, struct stat> seen;

  std::vector<Commit> commits;
  Join join;
  // What they change in all, and the part of that which `files` does not end up with.
  TreeChange committed;
  TreeChange only_committed;
  // The guest's latest commit, if it is taken.
  std::string guest_commit;
  // With a branch: the commit that it has now. Empty if it is new.
  std::string old_tip;
  // What changes in the index.
  Tree index;
  Conflicts unmerged;

  // For the user.
  std::vector<Remark> conflicts;
  std::vector<Remark> left_out;
  std::vector<Remark> notable;
  Words notices;
  uint64_t hidden_paths = 0;
  // Why it cannot be carried out just now.
  Status obstacle;

  // For the journal. It need not be added unless `moves_base`.
  Transfer transfer;
  bool moves_base = false;
  bool after_apply = false;

  bool writes_nothing() const { return files.after.empty() && join.kind == Join::kNothing; }
};

// Writes only to the job's scratch directory.
StatusOr<Plan> MakePlan(Job& job, const PlanOptions& options);

// Does all of it or, after an error or a held signal, none.
Status CarryOut(Job& job, const Plan& plan, const PlanOptions& options);

}  // namespace snapvm::cli::worktree
