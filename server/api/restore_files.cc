#include "server/api/restore_files.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "filetree/directory.h"
#include "filetree/filter/path_filter.h"
#include "server/api/outside_effects.h"
#include "server/api/restore_guest.h"
#include "server/api/restore_plan.h"
#include "server/api/session_call.h"
#include "server/core/validation.h"
#include "server/records/session_state.h"
#include "server/session/refs.h"

namespace snapvm::server {
namespace {

// Of all the .gitignore files that decide on the times of restored files.
constexpr uint64_t kMaxIgnoreBytes = kMiB;

StatusOr<std::string> PathToRestore(const v1::Session& session, const std::string& given) {
  const std::string& work_tree = session.settings().work_tree();
  if (!given.starts_with('/') && work_tree.empty()) {
    return Error(
        v1::INVALID_REQUEST,
        Cat("session ", Quoted(session.name()), " has no work tree; give an absolute path, ",
            "or run: snapctl set ", session.name(), " --work-tree PATH"));
  }
  std::string path = given.starts_with('/') ? given : filetree::JoinPath(work_tree, given);
  RETURN_IF_ERROR(CheckPath(path));
  path = std::filesystem::path(path).lexically_normal();
  while (path.ends_with('/')) path.pop_back();
  if (!path.empty()) return path;
  return Error(
      v1::INVALID_REQUEST,
      "'/' cannot be restored by itself; give a path below it, or rewind the whole session");
}

Status CheckSynced(const LockedSnapshot& snapshot, std::string_view which) {
  if (snapshot.info().disk_synced()) return OkStatus();
  return Error(v1::DISK_NOT_SYNCED,
               Cat(which, " was not synced, and may lack the guest's latest writes; ",
                   "rewind the whole session instead"));
}

Status NotThrough(const std::string& parent, std::string_view when) {
  return Error(v1::FILE_NOT_DIRECTORY,
               Cat(Quoted(parent), " is a link or a file ", when,
                   ", and no link is followed; restore it as a whole, or give the real path"));
}

// Finds what has to be done for one path, and changes nothing.
class RestorePlanner {
 public:
  RestorePlanner(DiskReaders& readers, const DiskAccess& access, FrozenGuest& guest,
                 const LockedSnapshot& present, const LockedSnapshot& target, std::string path)
      : readers_(readers),
        access_(access),
        guest_(guest),
        present_(present),
        disk_(target.record.disk()),
        path_(std::move(path)) {}

  StatusOr<RestorePlan> Plan(const std::string& work_tree) {
    RETURN_IF_ERROR(guest_.CheckOnDisk(path_));
    RETURN_IF_ERROR(AddParents());
    RETURN_IF_ERROR(AddChanges());
    RETURN_IF_ERROR(plan_.Complete([&](const std::string& path) -> StatusOr<v1::FileInfo> {
      ASSIGN_OR_RETURN(std::optional<v1::FileInfo> info, guest_.Describe(path));
      if (!info || info->type() != v1::FileInfo::DIRECTORY) return NotThrough(path, "now");
      return *std::move(info);
    }));
    if (plan_.content_bytes() > present_.info().machine().disk_bytes()) {
      return Error(v1::FILE_NO_SPACE,
                   Cat("the files have ", FormatSize(plan_.content_bytes()), " with their holes, ",
                       "which is more than the disk; rewind the whole session instead"));
    }
    const bool in_work_tree = !work_tree.empty() && IsWithin(path_, work_tree);
    RETURN_IF_ERROR(TouchSources(in_work_tree ? work_tree : path_));
    return std::move(plan_);
  }

 private:
  Status List(const std::string& path, bool recursive,
              const std::function<Status(const v1::DiskFile&)>& take) {
    v1::ListDiskFilesRequest request;
    request.set_path(path);
    request.set_recursive(recursive);
    return readers_.List(access_, disk_, request, [&](v1::ListDiskFilesResponse& part) {
      for (const v1::DiskFile& file : part.files()) RETURN_IF_ERROR(take(file));
      return OkStatus();
    });
  }

  // Checks that no link leads to the path on either side, and makes the parents that have gone.
  Status AddParents() {
    bool in_guest = true;
    bool in_snapshot = true;
    for (size_t end = path_.find('/', 1); end != std::string::npos;
         end = path_.find('/', end + 1)) {
      const std::string parent = path_.substr(0, end);
      if (in_guest) {
        ASSIGN_OR_RETURN(const std::optional<v1::FileInfo> now, guest_.Describe(parent));
        if (now && now->type() != v1::FileInfo::DIRECTORY) return NotThrough(parent, "now");
        in_guest = now.has_value();
      }
      if (!in_snapshot) continue;
      std::optional<v1::DiskFile> then;
      RETURN_IF_ERROR(
          List(filetree::SplitPath(parent).parent, false, [&](const v1::DiskFile& file) {
            if (file.info().name() == parent) then = file;
            return OkStatus();
          }));
      in_snapshot = then.has_value();
      if (!then) continue;
      if (then->info().type() != v1::FileInfo::DIRECTORY)
        return NotThrough(parent, "in the snapshot");
      if (!in_guest) RETURN_IF_ERROR(plan_.Add(*then));
    }
    return OkStatus();
  }

  // A reader that a disk has taken over must not get round the policy on writes.
  Status CheckAskedFor(const std::string& path) const {
    if (IsWithin(path, path_)) return OkStatus();
    return Error(v1::DISK_UNREADABLE, Cat("the disk's reader strayed to ", Quoted(path)));
  }

  Status AddChanges() {
    const DiskComparison comparison{
        .before = present_.record.disk(), .after = disk_, .path = path_, .omit_hunks = true};
    RETURN_IF_ERROR(readers_.Compare(access_, comparison, [&](v1::DiffDisksResponse& part) {
      for (const v1::DiskChange& change : part.changes()) {
        RETURN_IF_ERROR(CheckAskedFor(change.path()));
        RETURN_IF_ERROR(plan_.Add(change));
      }
      return OkStatus();
    }));
    for (const std::string& directory : plan_.remade_directories()) {
      RETURN_IF_ERROR(List(directory, /*recursive=*/true, [&](const v1::DiskFile& file) {
        RETURN_IF_ERROR(CheckAskedFor(file.info().name()));
        return plan_.Add(file);
      }));
    }
    return OkStatus();
  }

  // A restored source must look newer than what was built from it since. A restored product must
  // not look newer than its sources, so what git ignores keeps its time. The guest wrote these
  // rules, and they decide nothing else.
  Status TouchSources(const std::string& root) {
    v1::PathFilter rules;
    rules.set_root(root);
    uint64_t bytes = 0;
    for (const std::string& directory : plan_.DirectoriesWithIgnoreRules()) {
      const bool of_git = (directory + "/").find("/.git/", root.size()) != std::string::npos;
      if (!IsWithin(directory, root) || of_git || bytes >= kMaxIgnoreBytes) continue;
      v1::ReadDiskFileRequest request;
      request.set_path(directory + "/.gitignore");
      request.set_limit_bytes(kMaxIgnoreBytes - bytes);
      v1::PathFilter::IgnoreFile file;
      const Status read =
          readers_.Read(access_, disk_, request, [&](v1::ReadDiskFileResponse& part) {
            *file.mutable_content() += part.data();
            return OkStatus();
          });
      if (absl::IsCancelled(read) || ReasonOf(read) == v1::NO_CAPACITY) return read;
      if (!read.ok()) continue;
      file.set_directory(directory.substr(std::min(directory.size(), root.size() + 1)));
      bytes += file.ByteSizeLong();
      *rules.add_ignore_files() = std::move(file);
    }
    ASSIGN_OR_RETURN(const filetree::PathFilter sources, filetree::PathFilter::Parse(rules));
    // The guest's clock was set just before this time, and has run since.
    plan_.Touch(
        [&](const std::string& path) { return path == root || sources.Passes(path, false); },
        present_.info().create_time());
    return OkStatus();
  }

  DiskReaders& readers_;
  const DiskAccess& access_;
  FrozenGuest& guest_;
  const LockedSnapshot& present_;
  const records::Volume& disk_;  // The target's.
  const std::string path_;
  RestorePlan plan_;
};

Status RunRestore(DiskReaders& readers, DiskAccess access, Session& session,
                  const LockedSnapshot& target, const std::string& path, const StepIntent& intent,
                  v1::RestoreFilesResponse& out) {
  ASSIGN_OR_RETURN(const GuestHandle handle, session.lifecycle().Wake());
  ASSIGN_OR_RETURN(FrozenGuest frozen, FrozenGuest::Freeze(*handle.guest, access.cancelled));
  ASSIGN_OR_RETURN(const LockedSnapshot present, session.queue().SnapshotPresent());
  RETURN_IF_ERROR(CheckSynced(present, "the session's present disk"));
  ASSIGN_OR_RETURN(const RestorePlan plan,
                   RestorePlanner(readers, access, frozen, present, target, path)
                       .Plan(session.Describe().settings().work_tree()));
  // Or the restored files would be taken for the agent's work.
  RETURN_IF_ERROR(session.turns().EndTurn());
  // A client that goes away must not leave half of the files restored.
  access.cancelled = nullptr;
  const auto work = [&](Guest& guest) {
    if (&guest != handle.guest.get()) return ChangedMeanwhile(session.name());
    const Status status = frozen.Apply(plan, [&](auto inodes, uint64_t bytes, const auto& take) {
      return readers.ReadAll(access, target.record.disk(), inodes, bytes, take);
    });
    return Annotate(status, "not all of the files were restored");
  };
  ASSIGN_OR_RETURN(*out.mutable_step(), session.steps().Run(intent, work));
  out.set_changed_paths(plan.changed_paths());
  return OkStatus();
}

}  // namespace

Status RestoreApi::Restore(const Caller& caller, const v1::RestoreFilesRequest& in,
                           v1::RestoreFilesResponse& out, const ClientCall& client) {
  RETURN_IF_ERROR(CheckLabels(in.labels()));
  ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(requests_, sessions_, caller, in));
  Session& session = *on.session;
  if (on.retry()) {
    ASSIGN_OR_RETURN(*out.mutable_step(), session.record().AwaitStep(on.request.earlier()->step()));
    const StatusOr<ResolvedRef> target =
        ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kLatest);
    // With no snapshot to count from, all that the session has sent is listed.
    *out.mutable_outside() = FindOutsideEffects(
        db_, sessions_, session, target.ok() ? target->snapshot.info() : v1::Snapshot());
    return OkStatus();
  }

  RETURN_IF_ERROR(CheckNotThrowAway(session.Describe()));
  v1::GuestPath path;
  ASSIGN_OR_RETURN(*path.mutable_path(), PathToRestore(session.Describe(), in.path()));
  ASSIGN_OR_RETURN(const ResolvedRef target,
                   ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kPresent));
  if (target.session != nullptr) {
    RETURN_IF_ERROR(CheckNotPausedAgainst(caller, target.session->Describe()));
  }
  RETURN_IF_ERROR(CheckSynced(target.snapshot, Cat("the disk of ", Quoted(in.ref()))));
  RETURN_IF_ERROR(
      session.policy().AdmitWrite(on.request, v1::Step::RESTORE_FILES, {path}, client.cancelled));
  ASSIGN_OR_RETURN(const Lease alone, ExcludeOthers(session));

  // A reader that has seen two sessions is not for either of them alone.
  const auto [low, high] =
      std::minmax({session.id(),
                   target.session != nullptr ? target.session->id() : target.snapshot.info().id()});
  v1::RestoredFiles restored;
  restored.set_path(path.path());
  restored.set_snapshot(target.snapshot.info().id());
  restored.set_session_id(target.snapshot.info().session_id());
  *restored.mutable_snapshot_time() = target.snapshot.info().create_time();
  const StepIntent intent{.kind = v1::Step::RESTORE_FILES,
                          .summary = Cat(path.path(), " to ", in.ref()),
                          .labels = in.labels(),
                          .request = on.request,
                          .restored = &restored};
  RETURN_IF_ERROR(RunRestore(readers_,
                             {low == high ? low : low + high, caller.name(), client.cancelled},
                             session, target.snapshot, path.path(), intent, out));
  *out.mutable_outside() = FindOutsideEffects(db_, sessions_, session, target.snapshot.info());
  return OkStatus();
}

StatusOr<Lease> RestoreApi::ExcludeOthers(const Session& session) {
  const MutexLock lock(mutex_);
  if (!restoring_.insert(session.id()).second) {
    return Error(v1::SESSION_BUSY, Cat("files of session ", Quoted(session.name()),
                                       " are being restored; try again when that has ended"));
  }
  return Lease([this, id = session.id()] {
    const MutexLock release(mutex_);
    restoring_.erase(id);
  });
}

}  // namespace snapvm::server
