// Which applies the host still has. git does not tell us of a reset, so its files are the evidence.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "clients/cli/worktree/job.h"

namespace snapvm::cli::worktree {

struct Standing {
  // The numbers of the applies that the host lacks: undone, or on a branch that is not merged.
  std::set<int64_t> absent;
  // Those of them whose undoing is not in the journal yet, and the uncommitted edits of theirs that
  // have outlived it.
  std::vector<int64_t> undone;
  std::set<std::string> survivors;
};

StatusOr<Standing> FindStanding(Job& job);

}  // namespace snapvm::cli::worktree
