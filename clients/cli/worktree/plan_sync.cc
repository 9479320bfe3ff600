#include "base/text.h"
#include "clients/cli/worktree/planner.h"
#include "clients/cli/worktree/send_tree.h"
#include "clients/cli/worktree/sync.h"

namespace snapvm::cli::worktree {
namespace {

// A guest's edit to .gitignore, once applied, must not bring it the files that the user kept out.
// Only git's index, where the user must have put them, overrides earlier rules.
Status DropFormerlyIgnored(Job& job, const Base& base, Listing& listing, SyncPlan& plan) {
  std::set<std::string> tracked;
  if (job.host.is_repository()) {
    ASSIGN_OR_RETURN(const std::string lines, job.host.git().Run({"ls-files", "-z"}));
    for (std::string& path : Split(lines, '\0')) tracked.insert(std::move(path));
  }
  Words fresh;
  for (const auto& [path, size] : listing.files) {
    if (!tracked.contains(path) && !Lookup(path, base.shared, job.copied()).exists()) {
      fresh.push_back(path);
    }
  }
  std::set<std::string> earlier = {job.lineage.copy.filter.SerializeAsString()};
  for (const Transfer& transfer : job.journal.transfers()) earlier.insert(transfer.filter);
  std::set<std::string> ignored;
  for (const std::string& bytes : earlier) {
    v1::PathFilter filter;
    if (!filter.ParseFromString(bytes))
      return absl::DataLossError("earlier ignore rules are damaged");
    ASSIGN_OR_RETURN(std::set<std::string> more, FindIgnored(filter, fresh, job.scratch));
    ignored.merge(more);
  }
  for (const std::string& path : ignored) listing.files.erase(path);
  if (ignored.empty()) return OkStatus();
  plan.notices.push_back(Cat("left out ", Quoted(*ignored.begin()),
                             ignored.size() > 1 ? Cat(" and ", ignored.size() - 1, " more") : "",
                             ": ignored earlier in the session; 'git add' lets a file in"));
  return OkStatus();
}

// Over the files that were copied in.
StatusOr<Tree> HashHost(Job& job, const Listing& listing) {
  Tree files;
  for (const auto& [path, entry] : job.copied()) {
    if (!listing.files.contains(path)) files[path] = {};
  }
  for (const auto& [path, size] : listing.files) {
    ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(Cat(job.host.root, "/", path)));
    ASSIGN_OR_RETURN(const Entry entry, file.Hash(job.host.format));
    if (entry != Lookup(path, job.copied())) files[path] = entry;
  }
  return files;
}

Status PlanSyncFiles(Job& job, const Base& base, const Listing& listing, SyncPlan& plan) {
  // A tracked file that the rules match must stay in view, to be seen to have gone.
  v1::PathFilter filter = listing.filter;
  for (const std::string& path : job.lineage.filter.tracked()) {
    if (listing.files.contains(path)) continue;
    ASSIGN_OR_RETURN(const struct stat status, StatUnder(job.host.root, path));
    if (status.st_mode == 0) filter.add_tracked(path);
  }
  ASSIGN_OR_RETURN(const Tree host, HashHost(job, listing));
  ASSIGN_OR_RETURN(const Words sent, DifferingPaths(job, base.files, host, filter));
  plan.transfer.files = base.files;
  if (sent.empty()) return OkStatus();
  plan.moves_base = true;
  ASSIGN_OR_RETURN(const GuestFiles guest, ReadGuestFiles(job, job.snapshot(), filter));
  ASSIGN_OR_RETURN(Words paths, DifferingPaths(job, base.files, guest.files, filter));
  for (const std::string& path : sent) {
    Entry& entry = plan.transfer.files[path] = {};
    if (listing.files.contains(path)) {
      ASSIGN_OR_RETURN(entry, job.objects.AddFile(Cat(job.host.root, "/", path)));
    }
  }
  paths.insert(paths.end(), sent.begin(), sent.end());
  Tree before;
  Tree ours;
  Tree theirs;
  for (const std::string& path : paths) {
    before[path] = Lookup(path, base.files, job.copied());
    ours[path] = Lookup(path, guest.files, job.copied());
    theirs[path] = Lookup(path, plan.transfer.files, job.copied());
  }
  ASSIGN_OR_RETURN(FileMerge merge, MergeFiles(job, before, ours, theirs, {"guest", "host"}));
  plan.files = std::move(merge.change);
  for (const auto& [path, stages] : merge.conflicts) {
    plan.conflicts.push_back({path, ConflictKind(stages)});
  }
  return OkStatus();
}

Status PlanSyncCommits(Job& job, const Base& base, SyncPlan& plan) {
  const std::string& host = job.host.head;
  plan.transfer.commit = base.commit;
  if (host.empty() || host == base.commit) return OkStatus();
  ASSIGN_OR_RETURN(plan.guest, ReadGuestHead(job, base.commit));
  if (!plan.guest.problem.empty()) {
    plan.notices.push_back("your commits are left out: " + plan.guest.problem);
    return OkStatus();
  }
  // It may have checked out an older branch, which is not the one that the host's commits are for.
  ASSIGN_OR_RETURN(const bool behind, job.objects.IsAncestor(plan.guest.commit, base.commit));
  if (behind && plan.guest.commit != base.commit && plan.guest.commit != host) {
    plan.offered_commit = host;
    plan.notices.push_back(
        "the guest is at an older commit, and stays there; it has your commits as 'host/HEAD', and "
        "has their changes as edits");
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const Join join, JoinCommits(job, base.commit, plan.guest.commit));
  if (join.kind == Join::kConflict || join.kind == Join::kImpossible) {
    plan.offered_commit = host;
    plan.notices.push_back(
        "your commits do not merge cleanly with the guest's; it has them as 'host/HEAD', and has "
        "their changes as edits");
    return OkStatus();
  }
  if (join.head != plan.guest.commit) plan.new_head = join.head;
  plan.transfer.commit = host;
  plan.moves_base = true;
  return OkStatus();
}

}  // namespace

StatusOr<SyncPlan> PlanSync(Job& job) {
  if (IsMidOperation(job.host)) {
    return absl::FailedPreconditionError(
        "a merge or a rebase here is not finished; 'git status' shows it");
  }
  SyncPlan plan;
  ASSIGN_OR_RETURN(const Base base, ChooseBase(job, /*forget_applies=*/false));
  plan.transfer.undone = base.undone;
  ASSIGN_OR_RETURN(Listing listing, ListHost(job.host, job.scratch));
  RETURN_IF_ERROR(DropFormerlyIgnored(job, base, listing, plan));
  RETURN_IF_ERROR(CheckTreeSize(listing.files, 0, TreeLimits()));
  ASSIGN_OR_RETURN(plan.record, MakeRecord(listing));
  RETURN_IF_ERROR(PlanSyncFiles(job, base, listing, plan));
  RETURN_IF_ERROR(PlanSyncCommits(job, base, plan));
  std::erase_if(plan.transfer.files,
                [&](const auto& file) { return file.second == Lookup(file.first, job.copied()); });
  plan.transfer.filter = listing.filter.SerializeAsString();
  plan.moves_base =
      plan.moves_base || plan.transfer.filter != job.lineage.filter.SerializeAsString();
  return plan;
}

}  // namespace snapvm::cli::worktree
