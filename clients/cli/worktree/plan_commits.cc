#include <algorithm>

#include "base/text.h"
#include "clients/cli/worktree/host_config.h"
#include "clients/cli/worktree/planner.h"

namespace snapvm::cli::worktree {
namespace {

Status Refusal(const std::string& path, std::string_view reason) {
  return absl::FailedPreconditionError(Cat("they have ", Quoted(path), ", and ", reason));
}

// Any commit may be checked out one day, so each is held to the rules for the work tree.
Status CheckCommittedFiles(Planner& planner, const Writes& writes, bool for_branch) {
  Job& job = planner.job;
  if (writes.empty()) return OkStatus();
  // What is harmless in each may not be so together.
  Writes all(planner.work.begin(), planner.work.end());
  all.insert(all.end(), writes.begin(), writes.end());
  ASSIGN_OR_RETURN(const std::vector<Remark> unsafe, FindUnsafe(job, all));
  if (!unsafe.empty()) return Refusal(unsafe.back().path, unsafe.back().reason);
  ASSIGN_OR_RETURN(const std::vector<Remark> filtered, FindFiltered(planner, writes));
  if (!filtered.empty()) return Refusal(filtered[0].path, filtered[0].reason);
  Tree untracked;
  for (const auto& [path, entry] : writes) {
    if (entry.exists() && !planner.IsTracked(path)) untracked[path] = entry;
  }
  Words paths;
  for (const auto& [path, entry] : untracked) paths.push_back(path);
  ASSIGN_OR_RETURN(const auto ignored, FindIgnored(job.lineage.filter, paths, job.scratch));
  if (!ignored.empty()) return Refusal(*ignored.begin(), "it is ignored here");
  for (const auto& file : untracked) {
    const auto may_go = [&](const std::string& there) {
      if (planner.IsShared(there) || planner.IsTracked(there)) return true;
      if (for_branch) return !IsIgnoredOnHost(job.host, there);
      return there == file.first && HashOnHost(job.host, there).value_or(Entry()) == file.second;
    };
    ASSIGN_OR_RETURN(const std::string other, FindInTheWay(job.host, file.first, may_go));
    if (!other.empty()) return Refusal(file.first, Cat("your own ", Quoted(other), " is there"));
  }
  return OkStatus();
}

// FAILED_PRECONDITION if the commits cannot be taken.
Status TakeCommits(Planner& planner, const GuestHead& guest, bool for_branch) {
  Job& job = planner.job;
  Plan& plan = planner.plan;
  if (!guest.problem.empty()) return absl::FailedPreconditionError(guest.problem);
  if (guest.commit.empty()) return OkStatus();
  std::string base = planner.base.commit;
  ASSIGN_OR_RETURN(const bool has_base, job.objects.HasCommit(base));
  if (has_base && planner.base.commit_is_ahead) {
    base = job.objects.Run({"merge-base", base, guest.commit}).value_or(base);
  }
  const std::string start = for_branch && has_base ? base : job.host.head;
  ASSIGN_OR_RETURN(plan.commits, ListCommits(job.objects, guest.commit, {start, base}));
  if (for_branch) {
    plan.join = {.kind = Join::kFastForward, .head = guest.commit, .index = {guest.commit}};
  } else {
    ASSIGN_OR_RETURN(plan.join, JoinCommits(job, base, guest.commit));
  }
  if (plan.join.kind == Join::kImpossible) {
    return absl::FailedPreconditionError(plan.join.problem + "; --branch takes them as they are");
  }
  if (plan.join.kind == Join::kNothing) plan.commits.clear();
  ASSIGN_OR_RETURN(plan.committed, job.objects.Diff(start, plan.join.index.tree));
  const TreeChange& total = plan.committed;
  Writes writes(total.after.begin(), total.after.end());
  for (const Commit& commit : plan.commits) {
    writes.insert(writes.end(), commit.writes.begin(), commit.writes.end());
  }
  for (const auto& [path, entry] : total.before) {
    if (entry.mode == Entry::kSubmodule) writes.emplace_back(path, entry);
  }
  RETURN_IF_ERROR(CheckCommittedFiles(planner, writes, for_branch));
  // A guest that has gone back does not move the base back: the host keeps those commits.
  ASSIGN_OR_RETURN(const bool behind, job.objects.IsAncestor(guest.commit, planner.base.commit));
  if (!behind || for_branch) plan.guest_commit = guest.commit;
  return OkStatus();
}

// What the user has staged stays staged, on top of the new commits.
Status KeepStagedChanges(Planner& planner, const TreeChange& change) {
  Tree base;
  Tree staged;
  Tree next;
  for (const auto& [path, entry] : change.after) {
    const Entry& present = Lookup(path, planner.index);
    if (present == entry) continue;
    planner.plan.index[path] = entry;
    // If the guest had that version, it has built on it.
    if (present == change.before.at(path) || present == planner.InBase(path)) continue;
    base[path] = change.before.at(path);
    staged[path] = present;
    next[path] = entry;
  }
  if (staged.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const FileMerge merge, MergeFiles(planner.job, base, staged, next, Sides()));
  for (const auto& [path, entry] : staged) {
    if (!merge.conflicts.contains(path)) {
      planner.plan.index[path] = Lookup(path, merge.change.after, staged);
      continue;
    }
    ASSIGN_OR_RETURN(const Entry on_disk, HashOnHost(planner.job.host, path));
    if (on_disk == entry) continue;
    planner.plan.obstacle.Update(absl::FailedPreconditionError(
        Cat("the version of ", Quoted(path), " that you have staged would be lost; commit or ",
            "unstage it first")));
  }
  return OkStatus();
}

void LeaveCommitsOut(Plan& plan, std::string_view reason) {
  plan.commits.clear();
  plan.join = {};
  plan.committed = {};
  plan.guest_commit.clear();
  plan.notices.push_back(
      Cat("the guest's commits are left out, and only its files are taken: ", reason));
}

// A path whose uncommitted work `git merge --abort` would destroy, or nothing. That resets all that
// is staged or unmerged.
StatusOr<std::string> FindAtRiskOfAbort(const Planner& planner, const Conflicts& file_conflicts) {
  const Host& host = planner.job.host;
  ASSIGN_OR_RETURN(
      const std::string staged,
      host.git().Run({"diff-index", "--cached", "--name-only", "-z", host.head, "--"}));
  if (!staged.empty()) return staged.substr(0, staged.find('\0'));
  std::set<std::string> paths;
  for (const auto& [path, entry] : planner.plan.committed.after) paths.insert(path);
  for (const Conflicts* conflicts : {&file_conflicts, &planner.plan.join.index.conflicts}) {
    for (const auto& [path, stages] : *conflicts) paths.insert(path);
  }
  for (const std::string& path : paths) {
    const Entry& committed = Lookup(path, planner.index);
    ASSIGN_OR_RETURN(const Entry on_disk, HashOnHost(host, path));
    if (on_disk == committed) continue;
    if (on_disk.mode != committed.mode || on_disk.mode == Entry::kLink) return path;
    // It may differ only by its line ends.
    ASSIGN_OR_RETURN(const std::string id, host.git().Line({"hash-object", "--", path}));
    if (id != committed.id) return path;
  }
  return std::string();
}

}  // namespace

StatusOr<std::vector<Remark>> FindFiltered(const Planner& planner, const Writes& writes) {
  std::set<std::string> paths;
  for (const auto& [path, entry] : writes) {
    const bool is_regular = entry.mode == Entry::kFile || entry.mode == Entry::kProgram;
    if (is_regular && entry.id != Lookup(path, planner.index).id) paths.insert(path);
  }
  ASSIGN_OR_RETURN(const auto filters, FindFilters(planner.job.host, paths));
  std::vector<Remark> filtered;
  filtered.reserve(filters.size());
  for (const auto& [path, name] : filters) {
    filtered.push_back({path, Cat("it would be committed without your filter ", Quoted(name))});
  }
  return filtered;
}

Status PlanCommits(Planner& planner, bool for_branch) {
  Plan& plan = planner.plan;
  ASSIGN_OR_RETURN(const GuestHead guest, ReadGuestHead(planner.job, planner.base.commit));
  for (const std::string& ref : guest.other_refs) {
    plan.notices.push_back(
        Cat("the guest's ", Quoted(ref), " is left out: only its HEAD is taken"));
  }
  const Status status = TakeCommits(planner, guest, for_branch);
  if (!absl::IsFailedPrecondition(status)) return status;
  LeaveCommitsOut(plan, ToStd(status.message()));
  return OkStatus();
}

Status PlanIndex(Planner& planner, const Conflicts& file_conflicts) {
  Plan& plan = planner.plan;
  const Host& host = planner.job.host;
  if (plan.join.kind != Join::kNothing &&
      (IsMidOperation(host) || !planner.index_conflicts.empty())) {
    plan.obstacle.Update(absl::FailedPreconditionError(
        "there are commits to bring, and a merge or a conflict here is not finished; 'git "
        "status' shows it"));
  } else if (plan.join.kind == Join::kConflict) {
    ASSIGN_OR_RETURN(const std::string at_risk, FindAtRiskOfAbort(planner, file_conflicts));
    if (!at_risk.empty()) {
      LeaveCommitsOut(plan, Cat("they conflict with yours, and a merge would put your uncommitted ",
                                Quoted(at_risk), " at risk; --branch takes them as they are"));
    }
  }
  RETURN_IF_ERROR(KeepStagedChanges(planner, plan.committed));
  for (const auto& [path, stages] : file_conflicts) {
    const Entry& staged = Lookup(path, plan.index, planner.index);
    // Stages would replace a version that is nowhere else.
    if (staged.exists() && !plan.index.contains(path) && staged != stages[0] &&
        staged != stages[1]) {
      const std::string committed =
          planner.job.objects.Run({"rev-parse", "--verify", Cat(host.head, ":", path)})
              .value_or("");
      if (committed != staged.id) continue;
    }
    if (staged.exists() || planner.IsTracked(path) || stages[0].exists())
      plan.unmerged[path] = stages;
  }
  for (const auto& [path, stages] : plan.join.index.conflicts) {
    plan.unmerged.emplace(path, stages);
    if (!file_conflicts.contains(path)) {
      plan.conflicts.push_back({path, ConflictKind(stages) + ", between the commits"});
    }
  }
  return OkStatus();
}

}  // namespace snapvm::cli::worktree
