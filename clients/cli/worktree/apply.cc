// The order of writes. Objects come first, and are harmless by themselves. Files, the journal and
// the branch follow, each with its undoing. The index's rename is last.
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "clients/cli/worktree/plan.h"
#include "clients/cli/worktree/transaction.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

Status Unlink(const std::string& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? OkStatus()
                                                      : filetree::PathError("remove", path);
}

Status SendObjects(Job& job, const Plan& plan) {
  Words wanted = IdsOf(plan.index);
  if (plan.join.kind != Join::kNothing) {
    wanted.push_back(plan.join.kind == Join::kConflict ? plan.guest_commit : plan.join.head);
  }
  for (const auto& [path, stages] : plan.unmerged) {
    for (const Entry& stage : stages) wanted.push_back(stage.id);
  }
  ASSIGN_OR_RETURN(const std::string pack, job.objects.Pack(wanted, {job.host.head, plan.old_tip}));
  if (pack.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const Fd file, OpenFile(pack + ".pack", O_RDONLY));
  return job.host.git().Stream({"index-pack", "--stdin"}, file.get(), -1);
}

Status MoveRef(const Host& host, const std::string& ref, const std::string& from,
               const std::string& to) {
  const Git git = host.git().Uninterruptible();
  return to.empty() ? git.Run({"update-ref", "-d", ref, from}).status()
                    : git.Run({"update-ref", "-m", "snapctl apply", ref, to, from}).status();
}

// Takes git's own lock, and leaves the new index in it.
Status PrepareIndex(Job& job, const Plan& plan, FileTransaction& transaction) {
  const std::string index = job.host.git_directory + "/index";
  const std::string lock = index + ".lock";
  const StatusOr<Fd> locked = OpenFile(lock, O_WRONLY | O_CREAT | O_EXCL, 0666);
  RETURN_IF_ERROR(Annotate(locked.status(), "another git seems to be running here"));
  transaction.OnRollBack([lock] { return Unlink(lock); });
  const std::string next = job.scratch.NewPath("index");
  RETURN_IF_ERROR(CopyIndex(index, next).status());
  RETURN_IF_ERROR(job.host.git()
                      .With("GIT_INDEX_FILE=" + next)
                      .Run({"update-index", "-z", "--index-info"},
                           IndexInfo(job.host.format, plan.index, plan.unmerged))
                      .status());
  ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(next));
  return file.Read([&](std::string_view piece) { return WriteAll(locked->get(), piece); });
}

Status PrepareFiles(Job& job, const Plan& plan, FileTransaction& transaction) {
  const auto expected = [&](const std::string& path) {
    const auto found = plan.seen.find(path);
    return found != plan.seen.end() ? found->second : decltype(found->second){};
  };
  for (const auto& [path, entry] : plan.files.after) {
    if (!entry.exists()) RETURN_IF_ERROR(transaction.Remove(path, expected(path)));
  }
  return job.objects.ReadBlobs(plan.files.after, [&](const std::string& path, const Source& read) {
    const auto found = plan.permissions.find(path);
    return transaction.Write(path, expected(path), plan.files.after.at(path).mode,
                             found != plan.permissions.end() ? found->second : 0666, read);
  });
}

Status MoveHead(const Host& host, const Plan& plan, FileTransaction& transaction) {
  if (plan.join.kind == Join::kNothing) return OkStatus();
  if (plan.join.kind != Join::kConflict) {
    RETURN_IF_ERROR(MoveRef(host, "HEAD", host.head, plan.join.head));
    transaction.OnRollBack([&] { return MoveRef(host, "HEAD", plan.join.head, host.head); });
    return OkStatus();
  }
  for (const auto& [name, text] : {std::pair("/MERGE_MSG", MergeMessage(plan.guest_commit)),
                                   std::pair("/MERGE_HEAD", plan.guest_commit)}) {
    const std::string path = host.git_directory + name;
    transaction.OnRollBack([path] { return Unlink(path); });
    RETURN_IF_ERROR(WriteLocalFile(path, text + "\n"));
  }
  return OkStatus();
}

Status WriteEverything(Job& job, const Plan& plan, FileTransaction& transaction) {
  const Host& host = job.host;
  const bool changes_index = !plan.index.empty() || !plan.unmerged.empty();
  if (host.is_repository()) RETURN_IF_ERROR(SendObjects(job, plan));
  if (changes_index) RETURN_IF_ERROR(PrepareIndex(job, plan, transaction));
  RETURN_IF_ERROR(PrepareFiles(job, plan, transaction));
  RETURN_IF_ERROR(transaction.Run());
  RETURN_IF_ERROR(MoveHead(host, plan, transaction));
  ASSIGN_OR_RETURN(const int64_t number, job.journal.Add(plan.transfer, job.objects, host.head));
  transaction.OnRollBack([&job, number] { return job.journal.Remove(number); });
  RETURN_IF_ERROR(Workspace::CheckNoSignal());
  const std::string index = host.git_directory + "/index";
  if (changes_index && rename((index + ".lock").c_str(), index.c_str()) != 0) {
    return filetree::PathError("write", index);
  }
  return OkStatus();
}

Status WriteBranch(Job& job, const Plan& plan, const std::string& name) {
  if (plan.join.kind == Join::kNothing) return OkStatus();
  RETURN_IF_ERROR(job.journal.Lock());
  RETURN_IF_ERROR(SendObjects(job, plan));
  ASSIGN_OR_RETURN(const int64_t number,
                   job.journal.Add(plan.transfer, job.objects, job.host.head));
  const Status status = MoveRef(job.host, "refs/heads/" + name, plan.old_tip, plan.join.head);
  if (!status.ok()) job.journal.Remove(number).IgnoreError();
  return status;
}

}  // namespace

Status CarryOut(Job& job, const Plan& plan, const PlanOptions& options) {
  RETURN_IF_ERROR(plan.obstacle);
  if (!options.branch.empty()) return WriteBranch(job, plan, options.branch);
  if (plan.writes_nothing() && !plan.moves_base) return OkStatus();
  RETURN_IF_ERROR(job.journal.Lock());
  FileTransaction transaction(job.host.root);
  if (const Status status = WriteEverything(job, plan, transaction); !status.ok()) {
    const Status undone = transaction.RollBack();
    return undone.ok() ? Annotate(status, "nothing was applied")
                       : Annotate(undone, ToStd(status.message()));
  }
  transaction.Commit();
  // Otherwise `git merge --abort` takes the new entries for files with edits.
  if (plan.join.kind == Join::kConflict) {
    job.host.git().Try({"update-index", "-q", "--unmerged", "--refresh"}).IgnoreError();
  }
  return OkStatus();
}

}  // namespace snapvm::cli::worktree
