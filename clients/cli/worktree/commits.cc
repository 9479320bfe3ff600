#include "clients/cli/worktree/commits.h"

#include "base/text.h"

namespace snapvm::cli::worktree {
namespace {

constexpr size_t kMaxCommits = 10'000;

// The commit with another tree and parent, and without a signature, which would no longer hold.
StatusOr<std::string> Reparent(Objects& objects, const std::string& commit, const std::string& tree,
                               const std::string& parent) {
  ASSIGN_OR_RETURN(const std::string text, objects.Run({"cat-file", "commit", commit}));
  const size_t body = std::min(text.find("\n\n"), text.size());
  std::string next = Cat("tree ", tree, "\n", parent.empty() ? "" : Cat("parent ", parent, "\n"));
  for (const std::string& line : Split(text.substr(0, body), '\n')) {
    if (line.starts_with("author ") || line.starts_with("committer ") ||
        line.starts_with("encoding ")) {
      next += line + "\n";
    }
  }
  next += Cat("\n", text.substr(std::min(body + 2, text.size())), "\n");
  return objects.Run({"hash-object", "-t", "commit", "-w", "--stdin"}, next);
}

Join Impossible(const std::string& head, std::string problem) {
  return {.kind = Join::kImpossible, .head = head, .index = {head}, .problem = std::move(problem)};
}

StatusOr<Join> Rebase(Objects& objects, const std::string& base, const std::string& host,
                      const std::string& guest) {
  ASSIGN_OR_RETURN(const std::string lines,
                   objects.Run({"rev-list", "--reverse", "--topo-order", "--parents",
                                Cat("--max-count=", kMaxCommits + 1), guest, "^" + base}));
  const Join failed =
      Impossible(host, "this branch has been rewritten or switched, and they do not fit on it");
  const Words commits = Split(lines, '\n');
  if (commits.size() > kMaxCommits) return failed;
  std::string head = host;
  for (const std::string& line : commits) {
    const Words ids = Split(line, ' ');
    if (ids.size() != 2) return failed;
    ASSIGN_OR_RETURN(const Merged merged, objects.MergeTrees(ids[1], head, ids[0]));
    if (!merged.conflicts.empty()) return failed;
    ASSIGN_OR_RETURN(const TreeChange change, objects.Diff(head, merged.tree));
    if (change.after.empty()) continue;
    ASSIGN_OR_RETURN(head, Reparent(objects, ids[0], merged.tree, head));
  }
  return Join{.kind = head == host ? Join::kNothing : Join::kRebase, .head = head, .index = {head}};
}

}  // namespace

StatusOr<std::vector<Commit>> ListCommits(Objects& objects, const std::string& tip,
                                          const Words& known) {
  Words arguments = {"rev-list",
                     "--reverse",
                     "--topo-order",
                     "--no-commit-header",
                     "--format=%H %<(200,trunc)%s",
                     Cat("--max-count=", kMaxCommits + 1),
                     tip};
  for (const std::string& id : known) {
    ASSIGN_OR_RETURN(const bool present, objects.HasCommit(id));
    if (present) arguments.push_back("^" + id);
  }
  ASSIGN_OR_RETURN(const std::string lines, objects.Run(arguments));
  std::vector<Commit> commits;
  std::map<std::string, size_t> places;
  std::string ids;
  for (const std::string& line : Split(lines, '\n')) {
    const size_t space = line.find(' ');
    const std::string subject = line.substr(space + 1);
    places[line.substr(0, space)] = commits.size();
    commits.push_back(
        {line.substr(0, space), subject.substr(0, subject.find_last_not_of(' ') + 1)});
    ids += commits.back().id + "\n";
  }
  if (commits.size() > kMaxCommits) {
    return absl::FailedPreconditionError(Cat("there are over ", kMaxCommits, " new commits"));
  }
  ASSIGN_OR_RETURN(const std::string output, objects.Run({"diff-tree", "--stdin", "-r", "-z", "-c",
                                                          "--raw", "--root", "--no-renames"},
                                                         ids));
  // A commit's id, then for each path ":MODE... ID... STATUS" and the path. The last mode and id
  // are the commit's own.
  const Words fields = Split(output, '\0');
  Commit* commit = nullptr;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (const auto place = places.find(fields[i]); place != places.end()) {
      commit = &commits[place->second];
      continue;
    }
    const size_t parents = fields[i].find_first_not_of(':');
    const Words words = Split(fields[i], ' ');
    if (commit == nullptr || parents == 0 || words.size() != 2 * parents + 3 ||
        ++i == fields.size()) {
      return absl::FailedPreconditionError("git diff-tree printed something unknown");
    }
    commit->writes.emplace_back(fields[i], ParseEntry(words[parents], words[2 * parents + 1]));
  }
  return commits;
}

StatusOr<Join> JoinCommits(Job& job, const std::string& base, const std::string& guest) {
  Objects& objects = job.objects;
  const std::string& host = job.host.head;
  const Join nothing{.head = host, .index = {host}};
  if (guest.empty()) return nothing;
  for (const std::string& later : {base, host}) {
    ASSIGN_OR_RETURN(const bool seen, objects.IsAncestor(guest, later));
    if (seen) return nothing;
  }
  ASSIGN_OR_RETURN(const bool guest_has_base, objects.IsAncestor(base, guest));
  ASSIGN_OR_RETURN(const bool host_has_base, objects.IsAncestor(base, host));
  ASSIGN_OR_RETURN(const bool guest_has_host, objects.IsAncestor(host, guest));
  if (guest_has_base && !host_has_base) return Rebase(objects, base, host, guest);
  if (host.empty() || guest_has_host) {
    return Join{.kind = Join::kFastForward, .head = guest, .index = {guest}};
  }
  if (!base.empty() && !guest_has_base) {
    return Impossible(host, "the guest has rewritten or left commits that this branch has");
  }
  ASSIGN_OR_RETURN(Merged merged, objects.MergeCommits(host, guest));
  if (!merged.conflicts.empty()) {
    return Join{.kind = Join::kConflict, .head = host, .index = std::move(merged)};
  }
  ASSIGN_OR_RETURN(
      const std::string head,
      objects.WriteCommit(merged.tree, {host, guest}, CommitIdentity(job), MergeMessage(guest)));
  return Join{.kind = Join::kMerge, .head = head, .index = {head}};
}

std::string MergeMessage(const std::string& guest) {
  return Cat("Merge commit '", guest.substr(0, 12), "' from a snapvm session");
}

std::string CommitIdentity(const Job& job) {
  const std::string user =
      job.host.git().Line({"var", "GIT_COMMITTER_IDENT"}).value_or("snapvm <snapvm@localhost>");
  return Cat(user.substr(0, user.rfind('>') + 1), " ",
             job.lineage.spans.front().end_ns / 1'000'000'000, " +0000");
}

}  // namespace snapvm::cli::worktree
