#include "clients/cli/worktree/base.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "clients/cli/worktree/guest.h"

namespace snapvm::cli::worktree {
namespace {

// The applies since which everything is back to what it was before them, as after `git reset
// --hard`. A conflict that was settled for the host's side looks the same, so it is no sign.
StatusOr<std::vector<int64_t>> FindUndone(Job& job) {
  std::vector<int64_t> since;
  std::vector<int64_t> undone;
  if (IsMidOperation(job.host)) return undone;
  Tree on_host;
  std::set<std::string> differing;
  bool has_sign = false;
  const std::vector<Transfer>& transfers = job.journal.transfers();
  for (auto next = transfers.rbegin(); next != transfers.rend(); ++next) {
    const Transfer& transfer = *next;
    ASSIGN_OR_RETURN(const bool kept, job.objects.IsAncestor(transfer.new_head, job.host.head));
    if (kept || !transfer.sync_hash.empty()) break;
    const std::set<std::string> conflicts(transfer.conflicts.begin(), transfer.conflicts.end());
    has_sign = has_sign || !transfer.new_head.empty();
    for (const auto& [path, entry] : transfer.replaced) {
      has_sign = has_sign || !conflicts.contains(path);
      if (!on_host.contains(path)) {
        ASSIGN_OR_RETURN(on_host[path], HashOnHost(job.host, path));
      }
      differing.erase(path);
      if (on_host[path] != entry) differing.insert(path);
    }
    since.push_back(transfer.number);
    if (has_sign && differing.empty()) undone = since;
  }
  return undone;
}

// A transfer, and the last moment of its history that also leads to the snapshot.
struct Candidate {
  const Transfer* transfer;
  int64_t time_ns;
  // Empty if that moment is the transfer's own.
  std::string snapshot;
};

StatusOr<std::vector<Candidate>> ListCandidates(const Job& job, bool forget_applies,
                                                const std::vector<int64_t>& undone) {
  std::vector<Candidate> candidates;
  const std::vector<SyncStep>& syncs = job.lineage.syncs;
  bool has_sync = syncs.empty();
  const std::vector<Transfer>& transfers = job.journal.transfers();
  for (auto next = transfers.rbegin(); next != transfers.rend(); ++next) {
    const Transfer& transfer = *next;
    if (!syncs.empty() && transfer.sync_hash == syncs[0].hash) {
      // A moment earlier, so that an apply of the sync's own snapshot comes after it.
      candidates.push_back({&transfer, syncs[0].time_ns - 1, ""});
      has_sync = true;
    }
    if (forget_applies || std::ranges::count(undone, transfer.number) > 0) continue;
    if (const std::optional<Span> common = LastCommonSpan(job.lineage.spans, transfer.spans)) {
      const bool own = common->snapshot == transfer.spans[0].snapshot;
      const bool ends_sync = !syncs.empty() && common->snapshot == syncs[0].snapshot;
      candidates.push_back(
          {&transfer, ends_sync ? syncs[0].time_ns : common->end_ns, own ? "" : common->snapshot});
    }
  }
  if (!has_sync) {
    return absl::FailedPreconditionError(
        "the session was synced from another directory, which alone knows what it sent; go there");
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::time_ns);
  return candidates;
}

}  // namespace

StatusOr<Base> ChooseBase(Job& job, bool forget_applies) {
  Base base{.commit = job.lineage.copy.head};
  ASSIGN_OR_RETURN(base.undone, FindUndone(job));
  ASSIGN_OR_RETURN(const std::vector<Candidate> candidates,
                   ListCandidates(job, forget_applies, base.undone));
  for (const Candidate& candidate : candidates) {
    const Transfer& transfer = *candidate.transfer;
    base.files = transfer.files;
    if (!candidate.snapshot.empty()) {
      StatusOr<GuestFiles> then = ReadGuestFiles(job, candidate.snapshot, job.lineage.filter);
      if (ReasonOf(then.status()) == v1::SNAPSHOT_NOT_FOUND) {
        base.files.clear();
        continue;
      }
      RETURN_IF_ERROR(then.status());
      base.files = std::move(then->files);
      for (const std::string& path : transfer.withheld) {
        base.files[path] = Lookup(path, transfer.files, job.copied());
      }
      base.commit_is_ahead = true;
    }
    base.shared = transfer.files;
    base.commit = transfer.commit;
    base.after_apply = transfer.sync_hash.empty();
    break;
  }
  return base;
}

StatusOr<Words> DifferingPaths(Job& job, const Tree& one, const Tree& other,
                               const v1::PathFilter& filter) {
  std::set<std::string> differing;
  for (const Tree* tree : {&one, &other}) {
    for (const auto& [path, entry] : *tree) {
      if (Lookup(path, one, job.copied()) != Lookup(path, other, job.copied())) {
        differing.insert(path);
      }
    }
  }
  Words paths(differing.begin(), differing.end());
  ASSIGN_OR_RETURN(const auto ignored, FindIgnored(filter, paths, job.scratch));
  std::erase_if(paths, [&](const std::string& path) { return ignored.contains(path); });
  return paths;
}

StatusOr<FileMerge> MergeFiles(Job& job, const Tree& base, const Tree& ours, const Tree& theirs,
                               const Sides& sides) {
  FileMerge merge;
  for (const Tree* tree : {&ours, &theirs}) RETURN_IF_ERROR(FetchCopiedBlobs(job, *tree));
  if (base == ours) {
    merge.change = {ours, theirs};
    return merge;
  }
  RETURN_IF_ERROR(FetchCopiedBlobs(job, base));
  ASSIGN_OR_RETURN(const std::string base_id, job.objects.WriteTree(base));
  ASSIGN_OR_RETURN(const std::string our_id, job.objects.WriteTree(ours));
  ASSIGN_OR_RETURN(const std::string their_id, job.objects.WriteTree(theirs));
  ASSIGN_OR_RETURN(Merged merged, job.objects.MergeTrees(base_id, our_id, their_id, sides));
  ASSIGN_OR_RETURN(merge.change, job.objects.Diff(our_id, merged.tree));
  merge.conflicts = std::move(merged.conflicts);
  return merge;
}

StatusOr<Entry> HashOnHost(const Host& host, const std::string& path) {
  ASSIGN_OR_RETURN(const struct stat status, StatUnder(host.root, path));
  if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) return Entry();
  ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(Cat(host.root, "/", path)));
  return file.Hash(host.format);
}

bool IsMidOperation(const Host& host) {
  constexpr const char* kSigns[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge",
                                    "rebase-apply"};
  return host.is_repository() && std::ranges::any_of(kSigns, [&](const char* name) {
           return access(Cat(host.git_directory, "/", name).c_str(), F_OK) == 0;
         });
}

}  // namespace snapvm::cli::worktree
