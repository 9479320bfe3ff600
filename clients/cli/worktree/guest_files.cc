#include "base/text.h"
#include "clients/cli/worktree/guest.h"
#include "clients/cli/worktree/send_tree.h"
#include "filetree/entry.h"

namespace snapvm::cli::worktree {
namespace {

StatusOr<std::string> AddText(Objects& objects, std::string_view text) {
  return objects.AddBlob(text.size(), [&](const Sink& sink) { return sink(text); });
}

}  // namespace

StatusOr<GuestFiles> ReadGuestFiles(Job& job, const std::string& snapshot,
                                    const v1::PathFilter& filter) {
  const std::string prefix = filter.root() + "/";
  const TreeLimits limits;
  GuestFiles guest;
  std::map<std::string, uint64_t> sizes;
  const auto take = [&](const v1::DiskChange& change) -> Status {
    const v1::FileInfo& info = change.after().info();
    for (const v1::DiskFile* file : {&change.before(), &change.after()}) {
      if (file->problem().empty()) continue;
      return absl::DataLossError(Cat("cannot read the guest's ", Quoted(change.path()), ": ",
                                     file->problem(), "; try another snapshot"));
    }
    if (change.path() == filter.root() && info.type() != v1::FileInfo::DIRECTORY) {
      return absl::FailedPreconditionError(
          Cat("the guest has removed or replaced ", filter.root(),
              " itself; 'snapctl log' shows the steps before that"));
    }
    if (!change.path().starts_with(prefix)) return OkStatus();
    const std::string path = change.path().substr(prefix.size());
    RETURN_IF_ERROR(filetree::CheckEntryName(path));
    if (info.type() == v1::FileInfo::REGULAR) {
      sizes[path] = info.size_bytes();
      guest.permissions[path] = info.mode() & ACCESSPERMS;
    } else if (info.type() == v1::FileInfo::SYMLINK) {
      ASSIGN_OR_RETURN(std::string id, AddText(job.objects, info.link_target()));
      guest.files[path] = {Entry::kLink, std::move(id)};
    } else {
      if (job.copied().contains(path)) guest.files[path] = {};
      if (change.has_after() && info.type() != v1::FileInfo::DIRECTORY) {
        guest.special.push_back({path, "it is a device, a pipe or a socket"});
      }
    }
    // Some way past the limit, so that the error can say where most of them are.
    const size_t count = sizes.size() + guest.files.size() + guest.special.size();
    if (count <= 2 * limits.max_files) return OkStatus();
    RETURN_IF_ERROR(CheckTreeSize(sizes, 0, limits));
    return absl::ResourceExhaustedError(Cat("over ", count - 1, " paths have changed"));
  };
  ASSIGN_OR_RETURN(guest.hidden_paths,
                   job.disks.Diff(job.lineage.copy_snapshot, snapshot, filter, take));
  RETURN_IF_ERROR(Annotate(CheckTreeSize(sizes, 0, limits), "the guest has changed too much"));
  for (const auto& file : sizes) {
    const std::string& path = file.first;
    StatusOr<std::string> id = job.objects.AddBlob(file.second, [&](const Sink& sink) {
      return job.disks.Read(snapshot, prefix + path, file.second, sink);
    });
    RETURN_IF_ERROR(Annotate(id.status(), Cat("cannot read the guest's ", Quoted(path))));
    guest.files[path] = {ModeOfFile(guest.permissions[path]), *std::move(id)};
  }
  return guest;
}

Status FetchCopiedBlobs(Job& job, const Tree& tree) {
  ASSIGN_OR_RETURN(std::set<std::string> missing, job.objects.FindMissing(IdsOf(tree)));
  const std::string& snapshot = job.lineage.copy_snapshot;
  for (const auto& [path, entry] : tree) {
    if (missing.erase(entry.id) == 0) continue;
    const std::string guest_path = Cat(kGuestWorkTree, "/", path);
    StatusOr<std::string> id;
    if (entry.mode == Entry::kLink) {
      ASSIGN_OR_RETURN(const std::string target, job.disks.ReadLink(snapshot, guest_path));
      id = AddText(job.objects, target);
    } else {
      // Its size must be known before its first byte.
      const std::string copy = job.objects.directory() + "/fetched";
      ASSIGN_OR_RETURN(const Fd file, CreateLocalFile(copy));
      RETURN_IF_ERROR(
          job.disks.Read(snapshot, guest_path, TreeLimits().max_bytes,
                         [&](std::string_view piece) { return WriteAll(file.get(), piece); }));
      ASSIGN_OR_RETURN(const Entry added, job.objects.AddFile(copy));
      id = added.id;
    }
    RETURN_IF_ERROR(id.status());
    if (*id != entry.id) {
      return absl::DataLossError(Cat("the earlier content of ", Quoted(path), " is lost"));
    }
  }
  return OkStatus();
}

}  // namespace snapvm::cli::worktree
