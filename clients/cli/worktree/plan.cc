#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "clients/cli/worktree/planner.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

Status FindSafeWork(Planner& planner) {
  Job& job = planner.job;
  ASSIGN_OR_RETURN(const Words paths, DifferingPaths(job, planner.base.files, planner.guest.files,
                                                     job.lineage.filter));
  for (const std::string& path : paths) planner.work[path] = planner.InGuest(path);
  RETURN_IF_ERROR(FetchCopiedBlobs(job, planner.work));
  ASSIGN_OR_RETURN(planner.plan.left_out,
                   FindUnsafe(job, Writes(planner.work.begin(), planner.work.end())));
  for (const Remark& unsafe : planner.plan.left_out) {
    planner.work.erase(unsafe.path);
    planner.plan.transfer.withheld.push_back(unsafe.path);
  }
  for (const Remark& special : planner.guest.special) planner.plan.left_out.push_back(special);
  return OkStatus();
}

Status ReadHostIndex(Planner& planner) {
  ASSIGN_OR_RETURN(const std::string lines,
                   planner.job.host.git().Run({"ls-files", "--stage", "-z"}));
  for (const std::string& line : Split(lines, '\0')) {
    ParseStage(line, planner.index_conflicts, planner.index);
  }
  return OkStatus();
}

// A commit can hold another version of a file than the guest's work tree does.
Status FindOnlyCommitted(Job& job, bool for_branch, Plan& plan) {
  for (const auto& [path, entry] : plan.committed.after) {
    Entry result = Lookup(path, plan.files.after);
    if (!for_branch && !plan.files.after.contains(path)) {
      ASSIGN_OR_RETURN(result, HashOnHost(job.host, path));
    }
    // A branch's `files` start from the commits, and so show nothing of them.
    if (!for_branch && result == entry) continue;
    plan.only_committed.before[path] = plan.committed.before.at(path);
    plan.only_committed.after[path] = entry;
  }
  return OkStatus();
}

// What the host ignores now must not reach the guest by way of the guest's own edit to the rules.
Status RememberIgnoreRules(Job& job, const Writes& writes, Transfer& transfer) {
  const auto is_rules = [](const auto& file) {
    return FoldName(LeafOf(file.first)) == ".gitignore";
  };
  if (job.host.root.empty() || std::ranges::none_of(writes, is_rules)) return OkStatus();
  ASSIGN_OR_RETURN(const Listing listing, ListHost(job.host, job.scratch));
  transfer.filter = listing.filter.SerializeAsString();
  return OkStatus();
}

void DescribeTransfer(Planner& planner, bool for_branch) {
  Plan& plan = planner.plan;
  Transfer& transfer = plan.transfer;
  transfer.spans = planner.job.lineage.spans;
  transfer.files = planner.base.files;
  for (const auto& [path, entry] : planner.work) transfer.files[path] = entry;
  std::erase_if(transfer.files, [&](const auto& file) {
    return file.second == Lookup(file.first, planner.job.copied());
  });
  transfer.commit = plan.guest_commit.empty() ? planner.base.commit : plan.guest_commit;
  transfer.to_branch = for_branch;
  if (for_branch) {
    for (const auto& [path, entry] : planner.work) transfer.replaced[path] = planner.InBase(path);
  } else {
    transfer.replaced = plan.files.before;
    transfer.undone = planner.base.undone;
  }
  for (const auto& [path, entry] : plan.committed.after) transfer.committed.push_back(path);
  for (const Remark& conflict : plan.conflicts) transfer.conflicts.push_back(conflict.path);
  if (plan.join.kind != Join::kNothing) {
    transfer.new_head = plan.join.kind == Join::kConflict ? plan.guest_commit : plan.join.head;
  }
  plan.moves_base = !planner.work.empty() || transfer.commit != planner.base.commit;
  plan.after_apply = planner.base.after_apply;
}

}  // namespace

StatusOr<Plan> MakePlan(Job& job, const PlanOptions& options) {
  const bool for_branch = !options.branch.empty();
  if (for_branch && !job.host.is_repository()) {
    return absl::FailedPreconditionError("--branch needs a repository, and this was none");
  }
  Planner planner{.job = job};
  Plan& plan = planner.plan;
  ASSIGN_OR_RETURN(planner.base, ChooseBase(job, options.again || for_branch));
  ASSIGN_OR_RETURN(planner.guest, ReadGuestFiles(job, job.snapshot(), job.lineage.filter));
  plan.permissions = planner.guest.permissions;
  plan.hidden_paths = planner.guest.hidden_paths;
  RETURN_IF_ERROR(FindSafeWork(planner));
  if (job.host.is_repository()) {
    RETURN_IF_ERROR(ReadHostIndex(planner));
    RETURN_IF_ERROR(PlanCommits(planner, for_branch));
  }
  if (for_branch) {
    RETURN_IF_ERROR(PlanBranch(planner, options.branch));
  } else {
    RETURN_IF_ERROR(PlanFiles(planner));
  }
  DescribeTransfer(planner, for_branch);
  RETURN_IF_ERROR(FindOnlyCommitted(job, for_branch, plan));
  Writes writes(plan.files.after.begin(), plan.files.after.end());
  writes.insert(writes.end(), plan.only_committed.after.begin(), plan.only_committed.after.end());
  for (const Commit& commit : plan.commits) {
    writes.insert(writes.end(), commit.writes.begin(), commit.writes.end());
  }
  ASSIGN_OR_RETURN(plan.notable, FindNotable(job, writes));
  RETURN_IF_ERROR(RememberIgnoreRules(job, writes, plan.transfer));
  return std::move(plan);
}

StatusOr<std::string> FindInTheWay(const Host& host, const std::string& path, const MayGo& may_go) {
  for (const std::string& part : ParentsOf(path + "/")) {
    struct stat status = {};
    const std::string whole = Cat(host.root, "/", part);
    if (lstat(whole.c_str(), &status) != 0) {
      if (errno == ENOENT) return std::string();
      return filetree::PathError("read", whole);
    }
    if (!S_ISDIR(status.st_mode)) return may_go(part) ? std::string() : part;
  }
  std::error_code error;
  std::filesystem::recursive_directory_iterator next(Cat(host.root, "/", path), error);
  for (; !error && next != std::filesystem::recursive_directory_iterator(); next.increment(error)) {
    const std::string inside = next->path().string().substr(host.root.size() + 1);
    if (!is_directory(next->symlink_status(error)) && !may_go(inside)) return inside;
  }
  if (error) return filetree::PathError("read", path, error.value());
  return std::string();
}

bool IsIgnoredOnHost(const Host& host, const std::string& path) {
  const StatusOr<Git::Result> result =
      host.git().Try({"check-ignore", "--stdin", "-z"}, "./" + path + '\0');
  return !result.ok() || result->status == 0;
}

std::string ConflictKind(const Stages& stages) {
  if (!stages[0].exists()) return stages[1].exists() && stages[2].exists() ? "add/add" : "rename";
  return stages[1].exists() && stages[2].exists() ? "content" : "modify/delete";
}

}  // namespace snapvm::cli::worktree
