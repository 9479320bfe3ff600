#include "server/records/names.h"
#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "server/session/purge.h"
#include "server/session/refs.h"
#include "snapvm/v1/snapshot.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class SnapshotService final : public v1::SnapshotService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status CreateSnapshot(Call* call, const v1::CreateSnapshotRequest* in,
                              v1::Snapshot* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      if (request.earlier()) {
        ASSIGN_OR_RETURN(const PinnedSnapshot made,
                         PinSnapshot(context(), request.earlier()->resource()));
        *out = made.info();
        return OkStatus();
      }
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      RETURN_IF_ERROR(CheckNotThrowAway(session->Describe()));
      ASSIGN_OR_RETURN(const Lease name,
                       in->name().empty() ? Lease() : ClaimName(context(), "snapshot", in->name()));
      ASSIGN_OR_RETURN(*out, session->KeepPresent(in->name(), request));
      return OkStatus();
    });
  }

  grpc::Status GetSnapshot(Call* call, const v1::GetSnapshotRequest* in,
                           v1::Snapshot* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const ResolvedRef found,
                       ResolveRef(sessions_, caller, in->ref(), Moment::kLatest));
      *out = found.snapshot.info();
      return OkStatus();
    });
  }

  grpc::Status ListSnapshots(Call* call, const v1::ListSnapshotsRequest* in,
                             v1::ListSnapshotsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      auto index = snapshot::kSnapshotTimes;
      std::string prefix;
      if (!in->session().empty()) {
        ASSIGN_OR_RETURN(const std::string id, SourceId(caller, in->session()));
        index = snapshot::kSessionSnapshots;
        prefix = snapshot::Key(id, "");
      }
      const auto load = [&](const records::Link& link) -> StatusOr<std::optional<v1::Snapshot>> {
        ASSIGN_OR_RETURN(const auto record,
                         context().catalog.Find(snapshot::kSnapshots, link.id()));
        if (!record || (in->kept_only() && !record->info().kept())) return std::nullopt;
        if (in->session().empty() && caller.role() == v1::ROLE_AGENT) {
          ASSIGN_OR_RETURN(const auto of, context().catalog.Find(snapshot::kSessions,
                                                                 record->info().session_id()));
          if (!of || !caller.Sees(of->info())) return std::nullopt;
        }
        return record->info();
      };
      return ListPage(context().catalog, index, prefix, page, *out, *out->mutable_snapshots(),
                      load);
    });
  }

  grpc::Status DeleteSnapshot(Call* call, const v1::DeleteSnapshotRequest* in,
                              v1::DeleteSnapshotResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      if (request.earlier()) return OkStatus();
      ASSIGN_OR_RETURN(ResolvedRef found,
                       ResolveRef(sessions_, caller, in->ref(), Moment::kLatest));
      // SESSION@0 names a snapshot that is another session's, or an image's.
      const std::string& taken_of = found.snapshot.info().session_id();
      ASSIGN_OR_RETURN(const auto owner, sessions_.Lookup(caller, taken_of));
      if (owner != nullptr) RETURN_IF_ERROR(caller.CheckNeed(owner->Describe()));
      if (!caller.is_admin()) {
        if (owner != nullptr) return ReleaseSnapshot(context(), found.snapshot, request);
        return Error(v1::NOT_PERMITTED, Cat("snapshot ", found.snapshot.info().id(),
                                            " was not taken of one of your sessions"));
      }
      found.snapshot.pin.Release();
      return server::DeleteSnapshot(sessions_, found.snapshot.info().id(), request);
    });
  }

 private:
  // The id of a session or, for those who see all, of a purged one that has left snapshots behind.
  StatusOr<std::string> SourceId(const Caller& caller, const std::string& name_or_id) {
    const auto session = sessions_.Find(caller, name_or_id);
    if (session.ok()) return (*session)->id();
    bool left = false;
    if (ReasonOf(session.status()) == v1::SESSION_NOT_FOUND && caller.Sees(v1::Session())) {
      RETURN_IF_ERROR(context().catalog.Scan(snapshot::kSessionSnapshots,
                                             snapshot::Key(name_or_id, ""), "",
                                             [&](std::string_view, const records::Link&) {
                                               left = true;
                                               return false;
                                             }));
    }
    if (left) return name_or_id;
    return session.status();
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSnapshotService(Sessions& sessions) {
  return std::make_unique<SnapshotService>(sessions);
}

}  // namespace snapvm::server::rpc
