#include <memory>

#include "server/api/leases.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/lease.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class LeaseService final : public v1::LeaseService::Service, Handlers {
 public:
  LeaseService(Gate& gate, LeaseApi& api) : Handlers(gate), api_(api) {}

  grpc::Status HoldLease(Call* call, const v1::HoldLeaseRequest* in,
                         grpc::ServerWriter<v1::HoldLeaseResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Hold(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status SetLease(Call* call, const v1::SetLeaseRequest* in,
                        v1::SetLeaseResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Set(caller, *in); });
  }

 private:
  LeaseApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeLeaseService(Gate& gate, LeaseApi& api) {
  return std::make_shared<LeaseService>(gate, api);
}

}  // namespace snapvm::server::rpc
