#include "clients/cli/worktree/sync.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "clients/cli/worktree/copy_in.h"
#include "filetree/directory.h"

namespace snapvm::cli::worktree {
namespace {

// It needs only what busybox has. A guest with no git has made no commit, so its index and its
// branch can simply be replaced.
constexpr char kSyncHeading[] = R"sh(set -e
from=$1
trap 'rm -f -r "$from"' EXIT
changed() { printf '%s\n' "$1" >&2; exit 75; }
absent() { [ ! -e "$1" ] && [ ! -L "$1" ] || changed "$1"; }
same() { [ ! -L "$1" ] && cmp -s "$from/old/$1" "$1" || changed "$1"; }
same_link() { [ "$(readlink "$from/old/$1")" = "$(readlink "$1")" ] || changed "$1"; }
emptied() {
  [ "$(find "$1" ! -type d | wc -l)" -le "$2" ] && return
  printf 'the guest has other files in %s\n' "$1" >&2; exit 1
}
is_directory() { [ -d "$1" ] && [ ! -L "$1" ]; }
vacant() { if is_directory "$1"; then emptied "$1" 0; else absent "$1"; fi; }
vacate() { for path; do ! is_directory "$path" || find "$path" -depth -exec rmdir {} \;; done; }
has_git() { command -v git >/dev/null; }
check_head() {
  for sign in MERGE_HEAD CHERRY_PICK_HEAD rebase-merge rebase-apply; do
    [ ! -e ".git/$sign" ] || { echo 'the guest is in the middle of a merge or a rebase' >&2; exit 1; }
  done
  absent .git/index.lock
  ! has_git || [ "$(git rev-parse -q --verify HEAD)" = "$1" ] || changed HEAD
}
set_ref() { mkdir -p "$(dirname ".git/$1")"; echo "$2" >".git/$1"; }
move_head() {
  if has_git; then
    git -c core.hooksPath=/dev/null update-ref -m 'snapctl sync' HEAD "$3" "$2"
    git -c core.hooksPath=/dev/null update-index -z --index-info <"$from/index-info"
  else
    cp "$from/index" .git/index
    set_ref "$1" "$3"
  fi
}
)sh";

std::string ShellWord(const std::string& text) {
  return Cat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

// `command` with each of the paths, in as few runs as fit a command line.
std::string InBatches(const std::string& command, const Words& paths, const std::string& end = "") {
  std::string script;
  for (size_t i = 0; i < paths.size(); i += 100) {
    script += command;
    for (size_t j = i; j < std::min(i + 100, paths.size()); ++j) {
      script += " " + ShellWord("./" + paths[j]);
    }
    script += end + "\n";
  }
  return script;
}

Status SendBlobs(Job& job, const Tree& tree, const std::string& directory, TreeSender& sender) {
  RETURN_IF_ERROR(sender.AddDirectory(directory));
  return job.objects.ReadBlobs(tree, [&](const std::string& path, const Source& read) -> Status {
    const std::string copy = job.scratch.NewPath("blob");
    const uint32_t mode = tree.at(path).mode;
    if (mode == Entry::kLink) {
      ASSIGN_OR_RETURN(const std::string target, job.objects.ReadBlob(tree.at(path).id));
      if (symlink(target.c_str(), copy.c_str()) != 0) return filetree::PathError("write", copy);
    } else {
      ASSIGN_OR_RETURN(const Fd file, CreateLocalFile(copy));
      fchmod(file.get(), mode & ACCESSPERMS);
      RETURN_IF_ERROR(read([&](std::string_view piece) { return WriteAll(file.get(), piece); }));
    }
    RETURN_IF_ERROR(sender.AddFile(Cat(directory, "/", path), copy));
    unlink(copy.c_str());
    return OkStatus();
  });
}

// The part that only looks, and the part that writes.
struct Script {
  std::string checks;
  std::string writes;
};

void AddFileCommands(const TreeChange& files, Script& script) {
  Words replaced;
  std::map<std::string, size_t> removed_under;
  for (const auto& [path, entry] : files.before) {
    if (!entry.exists()) continue;
    replaced.push_back(path);
    script.checks +=
        Cat(entry.mode == Entry::kLink ? "same_link " : "same ", ShellWord("./" + path), "\n");
    if (files.after.at(path).exists()) continue;
    for (const std::string& parent : ParentsOf(path)) ++removed_under[parent];
  }
  Words added;
  Words directories;
  for (const auto& [path, entry] : files.before) {
    if (entry.exists()) continue;
    const auto found = removed_under.find(path);
    if (found == removed_under.end()) {
      // No plan shows an empty directory, and one may be there.
      script.checks += Cat("vacant ", ShellWord("./" + path), "\n");
      added.push_back(path);
    } else {
      script.checks += Cat("emptied ", ShellWord("./" + path), " ", found->second, "\n");
      directories.push_back(path);
    }
  }
  Words parents;
  for (const auto& [path, count] : removed_under) parents.push_back(path);
  std::reverse(parents.begin(), parents.end());
  script.writes += InBatches("rm -f", replaced) + InBatches("rm -rf", directories) +
                   InBatches("vacate", added) + InBatches("rmdir", parents, " 2>/dev/null || :") +
                   "cp -RP \"$from/new/.\" .\n";
}

Status SendCommits(Job& job, const SyncPlan& plan, TreeSender& sender, Script& script) {
  const std::string& tip = plan.new_head.empty() ? plan.offered_commit : plan.new_head;
  if (tip.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const std::string pack, job.objects.Pack({tip}, {plan.guest.commit}));
  if (!pack.empty()) {
    const std::string name(LeafOf(pack));
    for (const char* extension : {".pack", ".idx"}) {
      RETURN_IF_ERROR(sender.AddFile(name + extension, pack + extension));
      script.writes += Cat("mv -f \"$from/", name, extension, "\" .git/objects/pack/\n");
    }
  }
  if (plan.new_head.empty()) {
    script.writes += Cat("set_ref refs/remotes/host/HEAD ", tip, "\n");
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const TreeChange change, job.objects.Diff(plan.guest.commit, tip));
  RETURN_IF_ERROR(sender.AddText("index-info", IndexInfo(job.host.format, change.after)));
  RETURN_IF_ERROR(job.objects.Run({"read-tree", tip}).status());
  RETURN_IF_ERROR(sender.AddFile("index", job.objects.directory() + "/index"));
  const std::string old = ShellWord(plan.guest.commit);
  script.checks += Cat("check_head ", old, "\n");
  script.writes +=
      Cat("move_head ", ShellWord(plan.guest.branch.empty() ? "HEAD" : plan.guest.branch), " ", old,
          " ", tip, "\n");
  return OkStatus();
}

Status RunSyncScript(const Client& client, const std::string& session, const std::string& directory,
                     const std::string& hash) {
  v1::ExecRequest request;
  request.set_session(session);
  (*request.mutable_labels())[kSyncLabel] = hash;
  v1::CommandSpec& spec = *request.mutable_spec();
  for (const std::string& word : {std::string("sh"), directory + "/sync.sh", directory}) {
    spec.add_argv(word);
  }
  spec.set_user(kGuestUser);
  spec.set_directory(kGuestWorkTree);
  spec.mutable_timeout()->set_seconds(3600);
  ASSIGN_OR_RETURN(CommandHandle command, client.Exec(request));
  ASSIGN_OR_RETURN(const CommandResult result, command.Wait(4 * kKiB));
  const std::string said = Printable(ToStd(absl::StripAsciiWhitespace(result.standard_error)), 400);
  const int status = result.command.exit().status();
  if (status == 0) return OkStatus();
  if (status == kGuestChanged) {
    return absl::AbortedError(Cat("the guest keeps changing '", said, "', so nothing was sent"));
  }
  return absl::FailedPreconditionError(
      Cat("the sync failed in the guest: ", said, result.command.exit().detail()));
}

}  // namespace

Status SendSync(Job& job, const SyncPlan& plan, TreeSender& sender) {
  Script script;
  RETURN_IF_ERROR(SendBlobs(job, plan.files.before, "old", sender));
  RETURN_IF_ERROR(SendBlobs(job, plan.files.after, "new", sender));
  AddFileCommands(plan.files, script);
  RETURN_IF_ERROR(SendCommits(job, plan, sender, script));
  return sender.AddText("sync.sh", kSyncHeading + script.checks + script.writes);
}

Status CarryOutSync(const Client& client, const std::string& session, Job& job, SyncPlan& plan) {
  RETURN_IF_ERROR(job.journal.Lock());
  ASSIGN_OR_RETURN(plan.transfer.sync_hash, WriteRecord(client, session, plan.record, ""));
  const std::string directory = "/tmp/snapvm-sync-" + plan.transfer.sync_hash.substr(0, 8);
  RETURN_IF_ERROR(Upload(client, session, directory, job.host.format,
                         [&](TreeSender& sender) { return SendSync(job, plan, sender); }));
  // First, since a step that the journal lacked would leave no base. The other way round is idle.
  ASSIGN_OR_RETURN(const int64_t number,
                   job.journal.Add(plan.transfer, job.objects, job.host.head));
  // The guest may take its time, and Ctrl-C must not wait for it.
  job.scratch = Scratch();
  const Status status = RunSyncScript(client, session, directory, plan.transfer.sync_hash);
  if (absl::IsAborted(status) && ReasonOf(status) == v1::ERROR_REASON_UNSPECIFIED) {
    job.journal.Remove(number).IgnoreError();
  }
  return status;
}

}  // namespace snapvm::cli::worktree
