#include <functional>
#include <memory>

#include "server/core/caller.h"
#include "server/evidence/holds.h"
#include "server/records/database.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "snapvm/v1/hold.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class HoldService final : public v1::HoldService::Service, Handlers {
 public:
  HoldService(Gate& gate, Database& db, SessionRegistry& sessions)
      : Handlers(gate), db_(db), sessions_(sessions) {}

  grpc::Status PlaceHold(Call* call, const v1::PlaceHoldRequest* in, v1::Hold* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return Reply(out, server::PlaceHold(db_, sessions_, caller, *in));
    });
  }

  grpc::Status ReleaseHold(Call* call, const v1::ReleaseHoldRequest* in,
                           v1::ReleaseHoldResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const bool released, server::ReleaseHold(db_, sessions_, caller, *in));
      out->set_released(released);
      return OkStatus();
    });
  }

  grpc::Status ListHolds(Call* call, const v1::ListHoldsRequest* in,
                         v1::ListHoldsResponse* out) override {
    return Handle(call, in,
                  [&](const Caller& /*caller*/) { return server::ListHolds(db_, *in, *out); });
  }

 private:
  Database& db_;
  SessionRegistry& sessions_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeHoldService(Gate& gate, Database& db,
                                               SessionRegistry& sessions) {
  return std::make_shared<HoldService>(gate, db, sessions);
}

}  // namespace snapvm::server::rpc
