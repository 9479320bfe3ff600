#include <unistd.h>

#include "base/text.h"
#include "clients/cli/worktree/planner.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

// Commits files as `git add` would, with the host's rules for line ends. No filter is configured
// here, so none runs.
StatusOr<std::string> AddToTree(Job& job, const Tree& files, const std::string& onto) {
  const std::string top = job.scratch.NewPath("files");
  RETURN_IF_ERROR(filetree::MakeDirectories(top).status());
  Tree regular;
  Tree others;
  std::string paths;
  for (const auto& [path, entry] : files) {
    const bool is_regular = entry.exists() && entry.mode != Entry::kLink;
    (is_regular ? regular : others)[path] = entry;
    if (is_regular) paths += path + '\0';
  }
  RETURN_IF_ERROR(job.objects.ReadBlobs(regular, [&](const std::string& path, const Source& read) {
    ASSIGN_OR_RETURN(const Fd file, CreateLocalFile(Cat(top, "/", path)));
    if (regular.at(path).mode == Entry::kProgram) fchmod(file.get(), S_IRWXU);
    return read([&](std::string_view piece) { return WriteAll(file.get(), piece); });
  }));
  // This leaves the index filled, and git reads attributes from there.
  RETURN_IF_ERROR(job.objects.WriteTree(others, onto).status());
  ASSIGN_OR_RETURN(const std::string crlf, job.host.git().LineIfAny({"config", "core.autocrlf"}));
  const Git git = Git::Isolated(job.objects.directory()).In(top).With("GIT_WORK_TREE=" + top);
  RETURN_IF_ERROR(git.Run({"-c", "core.autocrlf=" + (crlf.empty() ? "false" : crlf), "update-index",
                           "--add", "--replace", "-z", "--stdin"},
                          paths)
                      .status());
  return git.Line({"write-tree", "--missing-ok"});
}

// The guest's version of each file that it has changed, in its work tree or in a commit.
StatusOr<Tree> UncommittedFiles(Planner& planner) {
  Tree files = planner.work;
  for (const Commit& commit : planner.plan.commits) {
    for (const auto& [path, entry] : commit.writes) {
      if (planner.InGuest(path) == planner.InBase(path)) files[path] = planner.InGuest(path);
    }
  }
  const Host& host = planner.job.host;
  const auto may_go = [&](const std::string& there) {
    return planner.IsShared(there) || planner.IsTracked(there) || !IsIgnoredOnHost(host, there);
  };
  for (const auto& [path, entry] : planner.work) {
    if (!entry.exists()) continue;
    ASSIGN_OR_RETURN(const std::string other, FindInTheWay(host, path, may_go));
    if (other.empty()) continue;
    files.erase(path);
    planner.plan.left_out.push_back({path, Cat("a checkout would replace your ", Quoted(other))});
  }
  for (const auto& [path, entry] : planner.index) {
    if (entry.mode != Entry::kSubmodule) continue;
    for (auto file = files.lower_bound(path);
         file != files.end() && file->first.starts_with(path);) {
      const bool inside = (file->first + "/").starts_with(path + "/");
      if (inside) planner.plan.left_out.push_back({file->first, "it is in a submodule"});
      file = inside ? files.erase(file) : std::next(file);
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Remark> filtered,
                   FindFiltered(planner, Writes(files.begin(), files.end())));
  for (const Remark& remark : filtered) {
    files.erase(remark.path);
    planner.plan.left_out.push_back(remark);
  }
  for (const Remark& remark : planner.plan.left_out) {
    if (files.contains(remark.path) || planner.work.erase(remark.path) == 0) continue;
    planner.plan.transfer.withheld.push_back(remark.path);
  }
  RETURN_IF_ERROR(FetchCopiedBlobs(planner.job, files));
  return files;
}

StatusOr<std::string> FindTip(const Host& host, const std::string& name) {
  const std::string ref = "refs/heads/" + name;
  const Git git = host.git();
  if (name.starts_with('-') || name == "HEAD" || !git.Run({"check-ref-format", ref}).ok()) {
    return absl::InvalidArgumentError(Cat(Quoted(name), " cannot be the name of a branch"));
  }
  ASSIGN_OR_RETURN(const std::string trees, git.Run({"worktree", "list", "--porcelain"}));
  if (ref == host.branch || trees.find(Cat("\nbranch ", ref, "\n")) != std::string::npos) {
    return absl::FailedPreconditionError(
        Cat("the branch ", Quoted(name), " is checked out; choose another, or leave out --branch"));
  }
  return git.LineIfAny({"rev-parse", "--quiet", "--verify", ref});
}

}  // namespace

Status PlanBranch(Planner& planner, const std::string& name) {
  Job& job = planner.job;
  Plan& plan = planner.plan;
  ASSIGN_OR_RETURN(plan.old_tip, FindTip(job.host, name));
  ASSIGN_OR_RETURN(const bool has_base, job.objects.HasCommit(planner.base.commit));
  std::string parent = has_base ? planner.base.commit : job.host.head;
  if (!plan.guest_commit.empty()) parent = plan.guest_commit;
  ASSIGN_OR_RETURN(const Tree files, UncommittedFiles(planner));
  ASSIGN_OR_RETURN(const std::string tree, AddToTree(job, files, parent));
  ASSIGN_OR_RETURN(plan.files, job.objects.Diff(parent, tree));

  const std::string message =
      Cat("Uncommitted work from a snapvm session\n\nSnapvm-Baseline: ", job.lineage.copy_hash);
  Words parents = {parent};
  ASSIGN_OR_RETURN(const bool forward, job.objects.IsAncestor(plan.old_tip, parent));
  if (!plan.old_tip.empty() && !forward) {
    ASSIGN_OR_RETURN(const bool has_parent, job.objects.IsAncestor(parent, plan.old_tip));
    ASSIGN_OR_RETURN(const TreeChange since, job.objects.Diff(plan.old_tip, tree));
    if ((has_parent || parent.empty()) && since.after.empty()) {
      plan.files = plan.committed = {};
      plan.commits.clear();
      plan.join = {};
      return OkStatus();
    }
    ASSIGN_OR_RETURN(const std::string text, job.objects.Run({"cat-file", "commit", plan.old_tip}));
    if (!text.ends_with(message)) {
      return absl::FailedPreconditionError(
          Cat("the branch ", Quoted(name), " has other commits already; choose another name"));
    }
    parents = has_parent ? Words{plan.old_tip} : Words{plan.old_tip, parent};
  }
  std::string tip = parent;
  if (!plan.files.after.empty() || parents[0] != parent) {
    ASSIGN_OR_RETURN(tip, job.objects.WriteCommit(tree, parents, CommitIdentity(job), message));
  }
  plan.join = {.kind = tip == plan.old_tip ? Join::kNothing : Join::kFastForward, .head = tip};
  if (plan.join.kind == Join::kNothing) {
    plan.commits.clear();
    plan.committed = {};
  }
  return OkStatus();
}

}  // namespace snapvm::cli::worktree
