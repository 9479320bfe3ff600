#include "server/evidence/disks.h"

#include <algorithm>
#include <utility>

#include "server/disk/compare.h"
#include "server/disk/gaps.h"
#include "server/disk/path_history.h"
#include "server/evidence/diff_gaps.h"

namespace snapvm::server {
namespace {

// An image's booted snapshot that is named by its id has no session, and gets a reader of its own.
std::string SessionId(const ResolvedRef& found) {
  return found.session != nullptr ? found.session->id() : found.snapshot.info().id();
}

std::string NotSynced(const std::string& ref) {
  return Cat("the disk of ", Quoted(ref),
             " was not synced, and may lack the guest's latest writes");
}

// A bare name would mean another snapshot later. An id would not do for an agent whose session
// stands on an image's snapshot, or on another's.
std::string LastingRef(const ResolvedRef& found, const std::string& ref) {
  const v1::Snapshot& info = found.snapshot.info();
  if (const size_t at = ref.find('@'); at != std::string::npos) {
    return found.session->id() + ref.substr(at);
  }
  return found.bare_name && info.session_id() != found.session->id() ? found.session->id()
                                                                     : info.id();
}

void AddIfUnsynced(const ResolvedRef& found, const std::string& ref, GapList& gaps) {
  const v1::Snapshot& info = found.snapshot.info();
  if (info.disk_synced()) return;
  v1::EvidenceGap gap;
  gap.set_cause(v1::EvidenceGap::NOT_SYNCED);
  gap.set_session_id(info.session_id());
  gap.set_snapshot(info.id());
  gap.set_message(NotSynced(ref));
  gaps.Add(std::move(gap), info.session_name());
}

DiskAccess Access(const ClientCall& client, const Caller& caller, const std::string& session_id) {
  return {session_id, caller.name(), client.cancelled};
}

}  // namespace

Status DiskApi::Read(const Caller& caller, const v1::ReadDiskFileRequest& in,
                     const StreamWriter<v1::ReadDiskFileResponse>& write,
                     const ClientCall& client) {
  ASSIGN_OR_RETURN(const ResolvedRef found, Resolve(caller, in.ref(), in.allow_unsynced()));
  return disk_readers_.Read(Access(client, caller, SessionId(found)), found.snapshot.record.disk(),
                            in, write);
}

Status DiskApi::List(const Caller& caller, const v1::ListDiskFilesRequest& in,
                     const StreamWriter<v1::ListDiskFilesResponse>& write,
                     const ClientCall& client) {
  ASSIGN_OR_RETURN(const ResolvedRef found, Resolve(caller, in.ref(), in.allow_unsynced()));
  return disk_readers_.List(Access(client, caller, SessionId(found)), found.snapshot.record.disk(),
                            in, write);
}

Status DiskApi::Diff(const Caller& caller, const v1::DiffDisksRequest& in,
                     const StreamWriter<v1::DiffDisksResponse>& write, const ClientCall& client) {
  ASSIGN_OR_RETURN(const ResolvedRef before, Resolve(caller, in.before_ref(), in.allow_unsynced()));
  ASSIGN_OR_RETURN(const ResolvedRef after, Resolve(caller, in.after_ref(), in.allow_unsynced()));
  ASSIGN_OR_RETURN(const v1::DiffDisksResponse heading, Heading(caller, in, before, after));
  bool begun = false;
  const auto send = [&](v1::DiffDisksResponse& response) {
    if (!std::exchange(begun, true)) response.MergeFrom(heading);
    return write(response);
  };
  // A reader that has seen two sessions is not for either of them alone.
  const auto [low, high] = std::minmax({SessionId(before), SessionId(after)});
  const Status status =
      disk_readers_.Compare(Access(client, caller, low == high ? low : low + high),
                            {.before = before.snapshot.record.disk(),
                             .after = after.snapshot.record.disk(),
                             .path = in.path(),
                             .omit_hunks = in.omit_hunks(),
                             .max_hunk_bytes = in.max_hunk_bytes(),
                             .max_changes = in.max_changes(),
                             .filter = in.has_filter() ? &in.filter() : nullptr},
                            send);
  if (ReasonOf(status) == v1::FILE_NOT_FOUND && !heading.gaps().empty()) {
    return Error(v1::FILE_NOT_FOUND, Cat(status.message(), "; ", heading.gaps(0).message()));
  }
  return status.ok() && !begun ? write(heading) : status;
}

Status DiskApi::ListChanges(const Caller& caller, const v1::ListPathChangesRequest& in,
                            const StreamWriter<v1::ListPathChangesResponse>& write,
                            const ClientCall& client) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  return ListPathChanges(db_, disk_readers_, Access(client, caller, session->id()),
                         session->Describe(), in, write);
}

StatusOr<ResolvedRef> DiskApi::Resolve(const Caller& caller, const std::string& ref,
                                       bool allow_unsynced) const {
  ASSIGN_OR_RETURN(ResolvedRef found, ResolveRef(db_, sessions_, caller, ref, RefTime::kPresent));
  if (allow_unsynced || found.snapshot.info().disk_synced()) return found;
  return Error(v1::DISK_NOT_SYNCED,
               Cat(NotSynced(ref), "; 'snapctl inspect ", Printable(ref),
                   "' shows the files as the guest saw them, and --allow-unsynced ",
                   "(allow_unsynced in the API) reads the disk as it is"));
}

// What a diff's first message has beside its changes.
StatusOr<v1::DiffDisksResponse> DiskApi::Heading(const Caller& caller,
                                                 const v1::DiffDisksRequest& in,
                                                 const ResolvedRef& before,
                                                 const ResolvedRef& after) const {
  GapList gaps;
  if (before.snapshot.info().id() != after.snapshot.info().id()) {
    AddIfUnsynced(before, in.before_ref(), gaps);
  }
  AddIfUnsynced(after, in.after_ref(), gaps);
  if (!in.omit_gaps_between()) {
    RETURN_IF_ERROR(AddGapsBetween(db_, sessions_, caller, before, after, gaps));
  }
  v1::DiffDisksResponse heading;
  *heading.mutable_gaps() = gaps.Take();
  heading.set_before_ref(LastingRef(before, in.before_ref()));
  heading.set_after_ref(LastingRef(after, in.after_ref()));
  return heading;
}

}  // namespace snapvm::server
