// What a guest may not bring to the host, and what the user should look at before using it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "clients/cli/worktree/job.h"

namespace snapvm::cli::worktree {

// A path may come several times. An entry that does not exist is a deletion.
using Writes = std::vector<std::pair<std::string, Entry>>;

// Those of `writes` that could make git run something, or that reach outside the work tree.
StatusOr<std::vector<Remark>> FindUnsafe(Job& job, const Writes& writes);

// Those that the host's tools act on without being asked.
StatusOr<std::vector<Remark>> FindNotable(Job& job, const Writes& writes);

}  // namespace snapvm::cli::worktree
