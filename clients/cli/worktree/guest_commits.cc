// git is never shown the guest's repository. Its refs are read as text, and its objects alone go to
// a quarantine, from which they come out as a fetch would take them: hashed anew and checked.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "clients/cli/worktree/copy_in.h"
#include "clients/cli/worktree/guest.h"

namespace snapvm::cli::worktree {
namespace {

constexpr uint64_t kMaxPackedRefsBytes = 256 * kMiB;
constexpr size_t kMaxOtherRefs = 20;

bool IsHex(std::string_view text, size_t size) {
  return text.size() == size && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string InGuestGit(const std::string& name) { return Cat(kGuestWorkTree, "/.git/", name); }

class GuestRepository {
 public:
  explicit GuestRepository(Job& job)
      : job_(job), digits_(job.objects.format() == "sha1" ? 40 : 64) {}

  Status Read(const std::string& known, GuestHead& head) {
    ASSIGN_OR_RETURN(head.commit, ReadText("HEAD", 4 * kKiB));
    if (head.commit.empty()) return absl::FailedPreconditionError("its .git/HEAD is gone");
    if (head.commit.starts_with("ref: ")) {
      head.branch = head.commit.substr(5);
      const Git git = Git::Isolated(job_.objects.directory());
      if (!head.branch.starts_with("refs/heads/") || head.branch.find('\0') != std::string::npos ||
          !git.Run({"check-ref-format", head.branch}).ok()) {
        return absl::FailedPreconditionError("its HEAD names no branch");
      }
      ASSIGN_OR_RETURN(head.commit, ReadRef(head.branch));
      if (head.commit.empty()) return OkStatus();
    }
    if (!IsHex(head.commit, digits_)) return absl::FailedPreconditionError("its HEAD is damaged");
    ASSIGN_OR_RETURN(bool present, job_.objects.HasCommit(head.commit));
    if (!present) {
      RETURN_IF_ERROR(Import(head.commit, known));
      ASSIGN_OR_RETURN(present, job_.objects.HasCommit(head.commit));
      if (!present) return absl::FailedPreconditionError("its HEAD is no commit");
    }
    return FindOtherRefs(head);
  }

 private:
  // Empty if it is not there.
  StatusOr<std::string> ReadText(const std::string& name, uint64_t max_bytes) {
    std::string text;
    const Status status =
        job_.disks.Read(job_.snapshot(), InGuestGit(name), max_bytes, [&](std::string_view piece) {
          text += piece;
          return OkStatus();
        });
    if (!status.ok() && !absl::IsNotFound(status)) return status;
    absl::StripAsciiWhitespace(&text);
    return text;
  }

  StatusOr<std::string> ReadRef(const std::string& name) {
    ASSIGN_OR_RETURN(const std::string loose, ReadText(name, 4 * kKiB));
    if (!loose.empty()) return loose;
    ASSIGN_OR_RETURN(std::string packed, ReadText("packed-refs", kMaxPackedRefsBytes));
    packed += '\n';
    const size_t end = packed.find(Cat(" ", name, "\n"));
    return end == std::string::npos || end < digits_ ? "" : packed.substr(end - digits_, digits_);
  }

  Status FindOtherRefs(GuestHead& head) {
    Words names;
    const auto take = [&](const v1::DiskChange& change) {
      const std::string name = change.path().substr(InGuestGit("").size());
      if (change.after().info().type() == v1::FileInfo::REGULAR && name != head.branch &&
          (name.starts_with("refs/heads/") || name == "refs/stash") &&
          names.size() < kMaxOtherRefs) {
        names.push_back(name);
      }
      return OkStatus();
    };
    RETURN_IF_ERROR(DiffUnder("refs", take));
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const std::string id, ReadRef(name));
      if (!IsHex(id, digits_)) continue;
      ASSIGN_OR_RETURN(const bool taken, job_.objects.HasCommit(id));
      if (!taken) head.other_refs.push_back(name);
    }
    return OkStatus();
  }

  Status DiffUnder(const std::string& name, const Disks::Take& take) {
    const std::string path = InGuestGit(name);
    // Through a link, paths would begin otherwise.
    return job_.disks.DiffGit(
        job_.lineage.copy_snapshot, job_.snapshot(), path, [&](const v1::DiskChange& change) {
          return change.path().starts_with(path + "/") ? take(change) : OkStatus();
        });
  }

  // Loose objects and packs that are new. A pack's index is made anew.
  Status Download(const std::string& quarantine) {
    const TreeLimits limits;
    std::map<std::string, uint64_t> sizes;
    uint64_t bytes = 0;
    RETURN_IF_ERROR(DiffUnder("objects", [&](const v1::DiskChange& change) {
      const std::string name = change.path().substr(InGuestGit("objects/").size());
      const v1::FileInfo& info = change.after().info();
      const bool loose = name.size() > 3 && name[2] == '/' && IsHex(name.substr(0, 2), 2) &&
                         IsHex(name.substr(3), digits_ - 2);
      const bool pack = name.starts_with("pack/") && name.ends_with(".pack");
      if (info.type() != v1::FileInfo::REGULAR || (!loose && !pack)) return OkStatus();
      sizes[name] = info.size_bytes();
      bytes += std::min(info.size_bytes(), kTiB);
      if (sizes.size() <= limits.max_files && bytes <= limits.max_bytes) return OkStatus();
      return absl::FailedPreconditionError(Cat("its new objects are over ", limits.max_files,
                                               " files or ", FormatSize(limits.max_bytes)));
    }));
    for (const auto& [name, size] : sizes) {
      const bool pack = name.starts_with("pack/");
      ASSIGN_OR_RETURN(const Fd file, pack ? MakeScratchFile(quarantine)
                                           : CreateLocalFile(Cat(quarantine, "/objects/", name)));
      RETURN_IF_ERROR(
          job_.disks.Read(job_.snapshot(), InGuestGit("objects/" + name), size,
                          [&](std::string_view piece) { return WriteAll(file.get(), piece); }));
      if (!pack) continue;
      RETURN_IF_ERROR(Git::Isolated(quarantine).Stream({"index-pack", "--stdin"}, file.get(), -1));
    }
    return OkStatus();
  }

  Status Import(const std::string& commit, const std::string& known) {
    ASSIGN_OR_RETURN(const Git git, job_.objects.Flush());
    ASSIGN_OR_RETURN(
        const Objects quarantine,
        Objects::Create(job_.host, {job_.objects.directory() + "/objects"}, job_.scratch));
    RETURN_IF_ERROR(Download(quarantine.directory()));
    // Old history need not pass today's checks.
    ASSIGN_OR_RETURN(std::string revisions,
                     job_.host.git().Run({"for-each-ref", "--format=^%(objectname)", "refs/heads",
                                          "refs/remotes", "refs/tags"}));
    for (const std::string& id : {known, job_.host.head, job_.lineage.copy.head}) {
      ASSIGN_OR_RETURN(const bool present, job_.objects.HasCommit(id));
      if (present) revisions += Cat("^", id, "\n");
    }
    ASSIGN_OR_RETURN(const Fd input, MakeMemoryFile("revisions", revisions + commit + "\n"));
    ASSIGN_OR_RETURN(const Fd pack, MakeScratchFile(quarantine.directory()));
    RETURN_IF_ERROR(Git::Isolated(quarantine.directory())
                        .Stream({"pack-objects", "--quiet", "--revs", "--stdout", "--window=0"},
                                input.get(), pack.get()));
    return git.Stream({"index-pack", "--stdin", "--strict"}, pack.get(), -1);
  }

  Job& job_;
  const size_t digits_;
};

}  // namespace

StatusOr<GuestHead> ReadGuestHead(Job& job, const std::string& known) {
  GuestHead head;
  const Status status = GuestRepository(job).Read(known, head);
  if (status.ok()) return head;
  const bool guests_fault = absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status);
  if (!guests_fault) return status;
  return GuestHead{.problem = Cat("the guest's repository is unusable: ", status.message())};
}

}  // namespace snapvm::cli::worktree
