#include "server/api/snapshots.h"

#include <optional>
#include <string_view>

#include "server/core/lease.h"
#include "server/records/names.h"
#include "server/records/paging.h"
#include "server/records/request.h"
#include "server/records/session_state.h"
#include "server/records/snapshots.h"
#include "server/session/refs.h"

namespace snapvm::server {

Status SnapshotApi::Create(const Caller& caller, const v1::CreateSnapshotRequest& in,
                           v1::Snapshot& out) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  if (request.earlier()) {
    ASSIGN_OR_RETURN(const LockedSnapshot made, LockSnapshot(db_, request.earlier()->resource()));
    out = made.info();
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  RETURN_IF_ERROR(CheckNotThrowAway(session->Describe()));
  ASSIGN_OR_RETURN(const Lease name,
                   in.name().empty() ? Lease() : ReserveName(db_, "snapshot", in.name()));
  ASSIGN_OR_RETURN(out, session->queue().KeepPresent(in.name(), request));
  return OkStatus();
}

Status SnapshotApi::Get(const Caller& caller, const v1::GetSnapshotRequest& in, v1::Snapshot& out) {
  ASSIGN_OR_RETURN(const ResolvedRef found,
                   ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kLatest));
  out = found.snapshot.info();
  return OkStatus();
}

Status SnapshotApi::List(const Caller& caller, const v1::ListSnapshotsRequest& in,
                         v1::ListSnapshotsResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  auto index = snapshot::kSnapshotTimes;
  std::string prefix;
  if (!in.session().empty()) {
    ASSIGN_OR_RETURN(const std::string id, SourceId(caller, in.session()));
    index = snapshot::kSessionSnapshots;
    prefix = snapshot::Key(id, "");
  }
  const auto load = [&](const records::Link& link) -> StatusOr<std::optional<v1::Snapshot>> {
    ASSIGN_OR_RETURN(const auto record, db_.catalog().Find(snapshot::kSnapshots, link.id()));
    if (!record || (in.kept_only() && !record->info().kept())) return std::nullopt;
    if (in.session().empty() && caller.role() == v1::ROLE_AGENT) {
      ASSIGN_OR_RETURN(const auto of,
                       db_.catalog().Find(snapshot::kSessions, record->info().session_id()));
      if (!of || !caller.Sees(of->info())) return std::nullopt;
    }
    return record->info();
  };
  return ListPage(db_.catalog(), index, prefix, page, out, *out.mutable_snapshots(), load);
}

Status SnapshotApi::Delete(const Caller& caller, const v1::DeleteSnapshotRequest& in) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  if (request.earlier()) return OkStatus();
  ASSIGN_OR_RETURN(ResolvedRef found,
                   ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kLatest));
  // SESSION@0 names a snapshot that is another session's, or an image's.
  const std::string& taken_of = found.snapshot.info().session_id();
  ASSIGN_OR_RETURN(const auto owner, sessions_.Lookup(caller, taken_of));
  if (owner != nullptr) RETURN_IF_ERROR(caller.CheckNeed(owner->Describe()));
  if (!caller.is_admin()) {
    if (owner != nullptr) return ReleaseSnapshot(db_, found.snapshot, request);
    return Error(v1::NOT_PERMITTED, Cat("snapshot ", found.snapshot.info().id(),
                                        " was not taken of one of your sessions"));
  }
  found.snapshot.lock.Release();
  return purger_.DeleteSnapshot(found.snapshot.info().id(), request);
}

// The id of a session or, for those who see all, of a purged one that has left snapshots behind.
StatusOr<std::string> SnapshotApi::SourceId(const Caller& caller, const std::string& name_or_id) {
  const auto session = sessions_.Find(caller, name_or_id);
  if (session.ok()) return (*session)->id();
  bool left = false;
  if (ReasonOf(session.status()) == v1::SESSION_NOT_FOUND && caller.Sees(v1::Session())) {
    RETURN_IF_ERROR(db_.catalog().Scan(snapshot::kSessionSnapshots, snapshot::Key(name_or_id, ""),
                                       "", [&](std::string_view, const records::Link&) {
                                         left = true;
                                         return false;
                                       }));
  }
  if (left) return name_or_id;
  return session.status();
}

}  // namespace snapvm::server
