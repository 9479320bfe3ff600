// Sends the host's newer edits and commits into a running session.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clients/cli/worktree/base.h"
#include "clients/cli/worktree/commits.h"
#include "clients/cli/worktree/guest.h"
#include "clients/cli/worktree/upload.h"

namespace snapvm::cli::worktree {

struct SyncPlan {
  // What changes in the guest's work tree.
  TreeChange files;
  std::vector<Remark> conflicts;
  Words notices;
  // The guest's HEAD, and where it goes. `new_head` is empty if it stays.
  GuestHead guest;
  std::string new_head;
  // The host's latest commit, if the guest must merge it by itself.
  std::string offered_commit;
  // For the guest's disk, and for the journal.
  Record record;
  Transfer transfer;
  bool moves_base = false;
};

// Merges on the host, with the guest's files as the job's snapshot has them.
StatusOr<SyncPlan> PlanSync(Job& job);

// Adds all that the guest needs, with a script "sync.sh". Run in the work tree with that directory
// as its argument, it writes nothing, and exits with kGuestChanged, unless the files are still as
// the plan saw them.
Status SendSync(Job& job, const SyncPlan& plan, TreeSender& sender);
inline constexpr int kGuestChanged = 75;

// Takes three steps, and uses up the job. ABORTED for kGuestChanged.
Status CarryOutSync(const Client& client, const std::string& session, Job& job, SyncPlan& plan);

}  // namespace snapvm::cli::worktree
