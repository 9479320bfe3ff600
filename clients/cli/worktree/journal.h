// What has passed between this directory and the sessions that descend from one copy of it. It is
// kept in the repository's .git/snapvm, or for a plain directory in $XDG_STATE_HOME/snapvm.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "clients/cli/worktree/lineage.h"
#include "clients/cli/worktree/objects.h"

namespace snapvm::cli::worktree {

// One `apply` or `sync`.
struct Transfer {
  int64_t number = 0;
  // For a sync, the hash of its record. Otherwise empty.
  std::string sync_hash;
  // For an apply, the history of its snapshot.
  std::vector<Span> spans;
  // The sender's files, over those that were copied in, as far as the receiver has taken them.
  Tree files;
  // Paths where the receiver has not.
  Words withheld;
  // The sender's latest commit that the receiver has taken.
  std::string commit;

  // By these, an apply is known to have been undone: what it wrote over, those of these paths that
  // had conflicts, and the commit that it brought to the branch, if any.
  Tree replaced;
  Words conflicts;
  std::string new_head;
  // The paths that its commits changed.
  Words committed;
  // An apply to a branch of its own, which counts while HEAD leads to `new_head`.
  bool to_branch = false;
  // The numbers of earlier applies that had been undone by then.
  std::vector<int64_t> undone;
  // The host's ignore rules, as a serialized PathFilter. An apply has them if it may change them.
  std::string filter;
};

class Journal {
 public:
  // Reads it, and makes nothing. It is empty if `host` has no root.
  static StatusOr<Journal> Open(const Host& host, const std::string& copy_hash);

  // Oldest first.
  const std::vector<Transfer>& transfers() const { return transfers_; }

  // Where the content of their files is, for Objects::Create.
  Words alternates() const;

  // Excludes other writers for as long as this lives. Fails if one has come since Open.
  Status Lock();

  // Makes it durable, with the objects that it names. Returns its number.
  StatusOr<int64_t> Add(const Transfer& transfer, Objects& objects, const std::string& host_head);
  Status Remove(int64_t number);

 private:
  StatusOr<std::set<int64_t>> ListNumbers() const;

  std::string directory_;
  std::vector<Transfer> transfers_;
  Fd lock_;
};

}  // namespace snapvm::cli::worktree
