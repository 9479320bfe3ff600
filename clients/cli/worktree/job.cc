#include "clients/cli/worktree/job.h"

#include <filesystem>

#include "base/text.h"
#include "snapvm/disk.h"

namespace snapvm::cli::worktree {
namespace {

class DaemonDisks final : public Disks {
 public:
  explicit DaemonDisks(const Client& client) : disks_(client) {}

  StatusOr<uint64_t> Diff(const std::string& before, const std::string& after,
                          const v1::PathFilter& filter, const Take& take) override {
    v1::DiffDisksRequest request;
    *request.mutable_filter() = filter;
    return Compare(before, after, std::move(request), take);
  }

  Status DiffGit(const std::string& before, const std::string& after, const std::string& path,
                 const Take& take) override {
    v1::DiffDisksRequest request;
    request.set_path(path);
    const Status status = Compare(before, after, std::move(request), take).status();
    return ReasonOf(status) == v1::FILE_NOT_FOUND ? OkStatus() : status;
  }

  StatusOr<std::string> ReadLink(const std::string& snapshot, const std::string& path) override {
    v1::ListDiskFilesRequest request;
    request.set_ref(snapshot);
    request.set_path(path);
    request.set_allow_unsynced(true);
    std::string target;
    RETURN_IF_ERROR(disks_.ListFiles(request, [&](const v1::ListDiskFilesResponse& part) {
      for (const v1::DiskFile& file : part.files()) target = file.info().link_target();
      return OkStatus();
    }));
    return target;
  }

  Status Read(const std::string& snapshot, const std::string& path, uint64_t max_bytes,
              const Sink& sink) override {
    if (max_bytes == 0) return OkStatus();
    v1::ReadDiskFileRequest request;
    request.set_ref(snapshot);
    request.set_path(path);
    request.set_limit_bytes(max_bytes);
    request.set_allow_unsynced(true);
    const Status status = disks_.ReadFile(request, [&](const v1::ReadDiskFileResponse& piece) {
      RETURN_IF_ERROR(Workspace::CheckNoSignal());
      return sink(piece.data());
    });
    const v1::ErrorReason reason = ReasonOf(status);
    const bool absent = reason == v1::FILE_IS_DIRECTORY || reason == v1::FILE_NOT_DIRECTORY;
    return absent ? absl::NotFoundError(status.message()) : status;
  }

 private:
  StatusOr<uint64_t> Compare(const std::string& before, const std::string& after,
                             v1::DiffDisksRequest request, const Take& take) const {
    request.set_before_ref(before);
    request.set_after_ref(after);
    request.set_omit_hunks(true);
    request.set_omit_gaps_between(true);
    request.set_allow_unsynced(true);
    uint64_t hidden = 0;
    RETURN_IF_ERROR(disks_.Diff(request, [&](const v1::DiffDisksResponse& part) -> Status {
      hidden += part.hidden_paths();
      for (const v1::DiskChange& change : part.changes()) RETURN_IF_ERROR(take(change));
      return Workspace::CheckNoSignal();
    }));
    return hidden;
  }

  const DiskClient disks_;
};

bool IsSameDirectory(const Record& copy, const std::string& path) {
  return path == copy.root || (!copy.identity.empty() && IdentityOf(path) == copy.identity);
}

}  // namespace

std::unique_ptr<Disks> Disks::OfDaemon(const Client& client) {
  return std::make_unique<DaemonDisks>(client);
}

StatusOr<std::unique_ptr<Job>> Job::Create(Disks& disks, Lineage lineage, Host host) {
  host.format = lineage.copy.format;
  ASSIGN_OR_RETURN(Scratch scratch, Scratch::Create());
  ASSIGN_OR_RETURN(Journal journal, Journal::Open(host, lineage.copy_hash));
  ASSIGN_OR_RETURN(Objects objects, Objects::Create(host, journal.alternates(), scratch));
  return std::make_unique<Job>(Job{disks, std::move(lineage), std::move(host), std::move(scratch),
                                   std::move(journal), std::move(objects)});
}

StatusOr<Host> FindHostOfCopy(const Record& copy, const std::string& directory) {
  ASSIGN_OR_RETURN(Host host, FindHost(directory));
  if (!copy.is_repository) {
    std::error_code ignored;
    std::filesystem::path path = std::filesystem::canonical(directory, ignored);
    for (; path.has_relative_path(); path = path.parent_path()) {
      if (IsSameDirectory(copy, path)) return Host{.root = path};
    }
  } else if (host.is_repository() && host.format == copy.format) {
    if (copy.head.empty() && IsSameDirectory(copy, host.root)) return host;
    for (const std::string& commit : {copy.head, copy.first_commit}) {
      if (commit.empty()) continue;
      ASSIGN_OR_RETURN(const Git::Result found, host.git().Try({"cat-file", "-e", commit}));
      if (found.status == 0) return host;
    }
  }
  if (host.root == copy.root) {
    return absl::FailedPreconditionError(
        Cat(Quoted(host.root), " no longer has the history of the repository that was copied in"));
  }
  return absl::FailedPreconditionError(Cat("the session has a copy of ", Quoted(copy.root),
                                           ", not of ", Quoted(host.root), "; go there first"));
}

}  // namespace snapvm::cli::worktree
