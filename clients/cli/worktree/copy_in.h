// Copies the present repository, or a plain directory, into a session.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/units.h"
#include "snapvm/client.h"

namespace snapvm::cli {

// Where the copy goes, and who owns it.
inline constexpr char kGuestWorkTree[] = "/workspace";
inline constexpr char kGuestUser[] = "user";

namespace worktree {
struct Listing;
}

struct TreeLimits {
  uint64_t max_files = 500'000;
  // With the history.
  uint64_t max_bytes = 8 * kGiB;
};

// What would be copied.
struct LocalTree {
  // Absolute: the repository's top, or else the directory itself.
  std::string root;
  // From `root` to the directory that was scanned. Empty if they are the same.
  std::string subdirectory;
  bool is_repository = false;
  uint64_t file_count = 0;
  // Of the files, and at most this much of the history. The guest also needs a block and an inode
  // for each file.
  uint64_t bytes = 0;
  // Printable lines on what is left out, for the user.
  std::vector<std::string> notices;
  std::shared_ptr<const worktree::Listing> listing;
};

// Lists the tracked and untracked files around `directory`, but not the ignored ones. Needs no
// daemon, and reads no file's content. Past a limit, the error names the largest directories.
StatusOr<LocalTree> ScanLocalTree(const std::string& directory, const TreeLimits& limits = {});

// Copies the tree to kGuestWorkTree in a new session that has kGuestUser, and records it as the
// session's baseline. Takes two steps. A third comes first, to make that directory anew, unless it
// is there, empty, and not root's. `on_progress` is told the bytes sent so far.
Status CopyTreeIn(const Client& client, const std::string& session, const LocalTree& tree,
                  const std::function<void(uint64_t bytes)>& on_progress = nullptr);

}  // namespace snapvm::cli
