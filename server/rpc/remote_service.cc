#include <memory>

#include "server/access/ceiling.h"
#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/remotes.h"
#include "server/sharing/transfers.h"
#include "snapvm/v1/remote.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class RemoteService final : public v1::RemoteService::Service, Handlers {
 public:
  RemoteService(Gate& gate, Database& db, Requests& requests, SessionRegistry& sessions,
                const PolicyCeilings& ceilings, Remotes& remotes, ArrivalFetcher& fetcher)
      : Handlers(gate),
        db_(db),
        requests_(requests),
        sessions_(sessions),
        ceilings_(ceilings),
        remotes_(remotes),
        fetcher_(fetcher) {}

  grpc::Status AddRemote(Call* call, const v1::AddRemoteRequest* in, v1::Remote* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return Reply(out, remotes_.Add(caller, *in, Watched(call)));
    });
  }

  grpc::Status ListRemotes(Call* call, const v1::ListRemotesRequest* in,
                           v1::ListRemotesResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) { return remotes_.List(*in, *out); });
  }

  grpc::Status DeleteRemote(Call* call, const v1::DeleteRemoteRequest* in,
                            v1::DeleteRemoteResponse* /*out*/) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return remotes_.Delete(requests_, caller, *in); });
  }

  grpc::Status ListRemoteItems(Call* call, const v1::ListRemoteItemsRequest* in,
                               v1::ListRemoteItemsResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      return server::ListRemoteItems(db_, remotes_, *in, *out, Watched(call));
    });
  }

  grpc::Status Push(Call* call, const v1::PushRequest* in,
                    grpc::ServerWriter<v1::PushResponse>* out) override {
    return HandleWithProgress(call, in, out, [&](const Caller& caller, const auto& progress) {
      return server::Push(db_, sessions_, remotes_, caller, *in, progress);
    });
  }

  grpc::Status Pull(Call* call, const v1::PullRequest* in,
                    grpc::ServerWriter<v1::PullResponse>* out) override {
    return HandleWithProgress(call, in, out, [&](const Caller& caller, const auto& progress) {
      return server::Pull(db_, sessions_, ceilings_, remotes_, fetcher_, caller, *in, progress);
    });
  }

 private:
  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  const PolicyCeilings& ceilings_;
  Remotes& remotes_;
  ArrivalFetcher& fetcher_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeRemoteService(Gate& gate, Database& db, Requests& requests,
                                                 SessionRegistry& sessions,
                                                 const PolicyCeilings& ceilings, Remotes& remotes,
                                                 ArrivalFetcher& fetcher) {
  return std::make_shared<RemoteService>(gate, db, requests, sessions, ceilings, remotes, fetcher);
}

}  // namespace snapvm::server::rpc
