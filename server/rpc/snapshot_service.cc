#include <memory>

#include "server/api/snapshots.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/snapshot.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class SnapshotService final : public v1::SnapshotService::Service, Handlers {
 public:
  SnapshotService(Gate& gate, SnapshotApi& api) : Handlers(gate), api_(api) {}

  grpc::Status CreateSnapshot(Call* call, const v1::CreateSnapshotRequest* in,
                              v1::Snapshot* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Create(caller, *in, *out); });
  }

  grpc::Status GetSnapshot(Call* call, const v1::GetSnapshotRequest* in,
                           v1::Snapshot* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Get(caller, *in, *out); });
  }

  grpc::Status ListSnapshots(Call* call, const v1::ListSnapshotsRequest* in,
                             v1::ListSnapshotsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.List(caller, *in, *out); });
  }

  grpc::Status DeleteSnapshot(Call* call, const v1::DeleteSnapshotRequest* in,
                              v1::DeleteSnapshotResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Delete(caller, *in); });
  }

 private:
  SnapshotApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeSnapshotService(Gate& gate, SnapshotApi& api) {
  return std::make_shared<SnapshotService>(gate, api);
}

}  // namespace snapvm::server::rpc
