#include <algorithm>

#include "server/disk/path_history.h"
#include "server/disk/readers.h"
#include "server/refs.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/disk.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

// An image's booted snapshot that is named by its id has no session, and gets a reader of its own.
std::string SessionId(const ResolvedRef& found) {
  return found.session != nullptr ? found.session->id() : found.snapshot.info().id();
}

template <typename Response>
DiskReaders::Take<Response> SendTo(grpc::ServerWriter<Response>* out) {
  return [out](const Response& response) { return Send(out, response); };
}

class DiskService final : public v1::DiskService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status ReadDiskFile(Call* call, const v1::ReadDiskFileRequest* in,
                            grpc::ServerWriter<v1::ReadDiskFileResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const ResolvedRef found, Resolve(caller, in->ref()));
      return context().disk_readers->Read(Access(call, caller, SessionId(found)),
                                          found.snapshot.record.disk(), *in, SendTo(out));
    });
  }

  grpc::Status ListDiskFiles(Call* call, const v1::ListDiskFilesRequest* in,
                             grpc::ServerWriter<v1::ListDiskFilesResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const ResolvedRef found, Resolve(caller, in->ref()));
      return context().disk_readers->List(Access(call, caller, SessionId(found)),
                                          found.snapshot.record.disk(), *in, SendTo(out));
    });
  }

  grpc::Status DiffDisks(Call* call, const v1::DiffDisksRequest* in,
                         grpc::ServerWriter<v1::DiffDisksResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const ResolvedRef before, Resolve(caller, in->before_ref()));
      ASSIGN_OR_RETURN(const ResolvedRef after, Resolve(caller, in->after_ref()));
      // A reader that has seen two sessions is not for either of them alone.
      const auto [low, high] = std::minmax({SessionId(before), SessionId(after)});
      return CompareDisks(context(), Access(call, caller, low == high ? low : low + high),
                          {.before = before.snapshot.record.disk(),
                           .after = after.snapshot.record.disk(),
                           .path = in->path(),
                           .omit_hunks = in->omit_hunks(),
                           .max_hunk_bytes = in->max_hunk_bytes(),
                           .max_changes = in->max_changes()},
                          SendTo(out));
    });
  }

  grpc::Status ListPathChanges(Call* call, const v1::ListPathChangesRequest* in,
                               grpc::ServerWriter<v1::ListPathChangesResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      return server::ListPathChanges(context(), Access(call, caller, session->id()), in->path(),
                                     [&](v1::PathChange& change) {
                                       v1::ListPathChangesResponse response;
                                       *response.mutable_change() = std::move(change);
                                       return Send(out, response);
                                     });
    });
  }

 private:
  StatusOr<ResolvedRef> Resolve(const Caller& caller, const std::string& ref) const {
    return ResolveRef(sessions_, caller, ref, Moment::kPresent);
  }

  static DiskAccess Access(Call* call, const Caller& caller, const std::string& session_id) {
    return {session_id, caller.name(), CancelledFn(call)};
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeDiskService(Sessions& sessions) {
  return std::make_unique<DiskService>(sessions);
}

}  // namespace snapvm::server::rpc
