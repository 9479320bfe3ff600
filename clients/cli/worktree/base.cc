#include "clients/cli/worktree/base.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "clients/cli/worktree/guest.h"
#include "clients/cli/worktree/standing.h"

namespace snapvm::cli::worktree {
namespace {

// A transfer, and the last moment of its history that also leads to the snapshot.
struct Candidate {
  const Transfer* transfer;
  int64_t time_ns;
  // Empty if that moment is the transfer's own.
  std::string snapshot;
};

StatusOr<std::vector<Candidate>> ListCandidates(const Job& job, const History& history,
                                                const std::set<int64_t>& absent) {
  std::vector<Candidate> candidates;
  const std::vector<SyncStep>& syncs = history.syncs;
  bool has_sync = syncs.empty();
  const std::vector<Transfer>& transfers = job.journal.transfers();
  for (auto next = transfers.rbegin(); next != transfers.rend(); ++next) {
    const Transfer& transfer = *next;
    if (!syncs.empty() && transfer.sync_hash == syncs[0].hash) {
      // A moment earlier, so that an apply of the sync's own snapshot comes after it.
      candidates.push_back({&transfer, syncs[0].time_ns - 1, ""});
      has_sync = true;
    }
    if (absent.contains(transfer.number)) continue;
    if (const std::optional<Span> common = LastCommonSpan(history.spans, transfer.spans)) {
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

StatusOr<Base> BaseOfHistory(Job& job, const History& history, const std::set<int64_t>& absent) {
  Base base{.commit = job.lineage.copy.head};
  ASSIGN_OR_RETURN(const std::vector<Candidate> candidates, ListCandidates(job, history, absent));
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
    base.time_ns = candidate.time_ns;
    break;
  }
  return base;
}

// Adds the files that the host has from an apply that the base passes over. They have outlived its
// undoing, or have come since with a merge or a switch of branches.
Status AddStrayFiles(Job& job, const Standing& standing, Base& base) {
  const std::vector<Transfer>& transfers = job.journal.transfers();
  const auto is_present = [&](const Transfer& one) {
    return !standing.absent.contains(one.number);
  };
  const Tree none;
  const Tree* prior = &none;
  for (auto next = transfers.begin(); next != transfers.end(); ++next) {
    const Tree& before = *prior;
    if (is_present(*next)) prior = &next->files;
    if (is_present(*next) && !next->to_branch) continue;
    const std::optional<Span> common = LastCommonSpan(job.lineage.spans, next->spans);
    if (!common || common->snapshot != next->spans[0].snapshot) continue;
    if (base.after_apply && base.time_ns >= common->end_ns) continue;
    const bool just_undone = std::ranges::count(standing.undone, next->number) > 0;
    for (const auto& file : next->replaced) {
      const std::string& path = file.first;
      const bool superseded = std::any_of(next + 1, transfers.end(), [&](const Transfer& later) {
        return is_present(later) &&
               Lookup(path, later.files, job.copied()) != Lookup(path, before, job.copied());
      });
      if (superseded) continue;
      const Entry& sent = Lookup(path, next->files, job.copied());
      ASSIGN_OR_RETURN(const Entry on_host, HashOnHost(job.host, path));
      if (is_present(*next) || on_host == sent ||
          (just_undone && standing.survivors.contains(path) && on_host != file.second)) {
        base.files[path] = base.shared[path] = sent;
      }
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Base> ChooseBase(Job& job, bool forget_applies) {
  ASSIGN_OR_RETURN(Standing standing, FindStanding(job));
  if (forget_applies) {
    for (const Transfer& transfer : job.journal.transfers())
      standing.absent.insert(transfer.number);
  }
  const Lineage& lineage = job.lineage;
  ASSIGN_OR_RETURN(Base base, BaseOfHistory(job, {lineage.spans, lineage.syncs}, standing.absent));
  base.undone = standing.undone;
  if (!forget_applies) RETURN_IF_ERROR(AddStrayFiles(job, standing, base));
  for (auto next = lineage.restores.rbegin(); next != lineage.restores.rend(); ++next) {
    const PartialRestore& restore = *next;
    if (restore.time_ns < base.time_ns) continue;
    ASSIGN_OR_RETURN(const Base then, BaseOfHistory(job, restore.source, standing.absent));
    const auto is_restored = [&](const auto& file) {
      return (file.first + "/").starts_with(restore.path + "/");
    };
    std::erase_if(base.files, is_restored);
    std::ranges::copy_if(then.files, std::inserter(base.files, base.files.end()), is_restored);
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
