// The stages of MakePlan, and what they share.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "clients/cli/worktree/plan.h"

namespace snapvm::cli::worktree {

struct Planner {
  // Whether the host's file at `path` came from the guest, or went there.
  bool IsShared(const std::string& path) const {
    return Lookup(path, base.shared, job.copied()).exists();
  }
  const Entry& InBase(const std::string& path) const {
    return Lookup(path, base.files, job.copied());
  }
  const Entry& InGuest(const std::string& path) const {
    return Lookup(path, guest.files, job.copied());
  }
  bool IsTracked(const std::string& path) const {
    return index.contains(path) || index_conflicts.contains(path);
  }

  Job& job;
  Base base;
  GuestFiles guest;
  // The guest's safe changes since the base.
  Tree work;
  // The host's.
  Tree index;
  Conflicts index_conflicts;
  Plan plan;
};

// The first file on the host that is in the way of one at `path`, and that `may_go` does not allow
// for: at that path, at a parent's or beneath it. Empty if there is none.
using MayGo = std::function<bool(const std::string& path)>;
StatusOr<std::string> FindInTheWay(const Host& host, const std::string& path, const MayGo& may_go);

// In plan_files.cc: merges `work` with the work tree.
Status PlanFiles(Planner& planner);

// In plan_commits.cc. For a branch, the join is a fast-forward of that branch alone.
Status PlanCommits(Planner& planner, bool for_branch);
Status PlanIndex(Planner& planner, const Conflicts& file_conflicts);
// Those of `writes` that the host's git would clean with a filter, as to encrypt them. None runs on
// a guest's files, so they cannot be committed.
StatusOr<std::vector<Remark>> FindFiltered(const Planner& planner, const Writes& writes);

// In plan_branch.cc: adds `work` to the join as one more commit.
Status PlanBranch(Planner& planner, const std::string& name);

// Whether the host's present rules ignore a file, which a checkout would then overwrite unasked.
bool IsIgnoredOnHost(const Host& host, const std::string& path);

// As git words it: "content", "add/add" and so on.
std::string ConflictKind(const Stages& stages);

}  // namespace snapvm::cli::worktree
