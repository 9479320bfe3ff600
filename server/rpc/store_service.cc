#include <memory>

#include "server/access/vault.h"
#include "server/core/caller.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/upkeep/backup.h"
#include "server/upkeep/check.h"
#include "server/upkeep/collection.h"
#include "snapvm/v1/store.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class StoreService final : public v1::StoreService::Service, Handlers {
 public:
  StoreService(Gate& gate, Database& db, GarbageCollector& collector, const Vault& vault,
               const proxy::Tls& tls)
      : Handlers(gate), db_(db), collector_(collector), vault_(vault), tls_(tls) {}

  grpc::Status CollectGarbage(Call* call, const v1::CollectGarbageRequest* in,
                              grpc::ServerWriter<v1::CollectGarbageResponse>* out) override {
    return HandleWithProgress(call, in, out, [&](const Caller& caller, const auto& progress) {
      return collector_.Collect(caller, *in, progress);
    });
  }

  grpc::Status CheckStore(Call* call, const v1::CheckStoreRequest* in,
                          grpc::ServerWriter<v1::CheckStoreResponse>* out) override {
    return HandleWithProgress(call, in, out, [&](const Caller& /*caller*/, const auto& progress) {
      return server::CheckStore(db_, in->read_data(), progress);
    });
  }

  grpc::Status BackUpStore(Call* call, const v1::BackUpStoreRequest* in,
                           grpc::ServerWriter<v1::BackUpStoreResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return server::BackUpStore(db_, vault_, tls_, shutdown(), caller, WriterOf(out));
    });
  }

 private:
  Database& db_;
  GarbageCollector& collector_;
  const Vault& vault_;
  const proxy::Tls& tls_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeStoreService(Gate& gate, Database& db,
                                                GarbageCollector& collector, const Vault& vault,
                                                const proxy::Tls& tls) {
  return std::make_shared<StoreService>(gate, db, collector, vault, tls);
}

}  // namespace snapvm::server::rpc
