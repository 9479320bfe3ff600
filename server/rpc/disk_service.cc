#include <memory>

#include "server/core/caller.h"
#include "server/disk/path_history.h"
#include "server/evidence/disks.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/disk.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class DiskService final : public v1::DiskService::Service, Handlers {
 public:
  DiskService(Gate& gate, DiskApi& api) : Handlers(gate), api_(api) {}

  grpc::Status ReadDiskFile(Call* call, const v1::ReadDiskFileRequest* in,
                            grpc::ServerWriter<v1::ReadDiskFileResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Read(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status ListDiskFiles(Call* call, const v1::ListDiskFilesRequest* in,
                             grpc::ServerWriter<v1::ListDiskFilesResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.List(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status DiffDisks(Call* call, const v1::DiffDisksRequest* in,
                         grpc::ServerWriter<v1::DiffDisksResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Diff(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status ListPathChanges(Call* call, const v1::ListPathChangesRequest* in,
                               grpc::ServerWriter<v1::ListPathChangesResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.ListChanges(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

 private:
  DiskApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeDiskService(Gate& gate, DiskApi& api) {
  return std::make_shared<DiskService>(gate, api);
}

}  // namespace snapvm::server::rpc
