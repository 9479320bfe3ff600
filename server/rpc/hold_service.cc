#include "server/records/holds.h"
#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/hold.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class HoldService final : public v1::HoldService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status PlaceHold(Call* call, const v1::PlaceHoldRequest* in, v1::Hold* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out, server::PlaceHold(sessions_, caller, *in));
      return OkStatus();
    });
  }

  grpc::Status ReleaseHold(Call* call, const v1::ReleaseHoldRequest* in,
                           v1::ReleaseHoldResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const bool released, server::ReleaseHold(sessions_, caller, *in));
      out->set_released(released);
      return OkStatus();
    });
  }

  grpc::Status ListHolds(Call* call, const v1::ListHoldsRequest* in,
                         v1::ListHoldsResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      return ListPage(context().catalog, kHolds, "", page, *out, *out->mutable_holds(),
                      std::identity());
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHoldService(Sessions& sessions) {
  return std::make_unique<HoldService>(sessions);
}

}  // namespace snapvm::server::rpc
