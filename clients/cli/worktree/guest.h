// Reads a guest's work from a snapshot's disk. Nothing in it is trusted.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "clients/cli/worktree/job.h"

namespace snapvm::cli::worktree {

struct GuestFiles {
  // Over those that were copied in. Their content is in the job's objects.
  Tree files;
  // Those of its regular files, without set-id bits.
  std::map<std::string, uint32_t> permissions;
  // Devices, pipes and sockets. In `files`, nothing is there.
  std::vector<Remark> special;
  // Changed paths that `filter` hid.
  uint64_t hidden_paths = 0;
};

// Fails if any of it cannot be read.
StatusOr<GuestFiles> ReadGuestFiles(Job& job, const std::string& snapshot,
                                    const v1::PathFilter& filter);

// Gets the content of entries that are as they were copied in, where the objects lack it.
Status FetchCopiedBlobs(Job& job, const Tree& tree);

struct GuestHead {
  // Empty if its branch has none. Otherwise it has been checked, and is in the job's objects with
  // all that it leads to.
  std::string commit;
  // Such as "refs/heads/main". Empty if HEAD is detached.
  std::string branch;
  // Why the guest's repository is of no use, if it is not.
  std::string problem;
  // Other branches that it has moved, and its stash, if `commit` does not lead to them.
  Words other_refs;
};

// `known` is a commit that the guest is likely to have built on.
StatusOr<GuestHead> ReadGuestHead(Job& job, const std::string& known);

}  // namespace snapvm::cli::worktree
